//go:build !wasip1

package sdk_test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/impl/wasm/sdk"
)

func TestTryStopsAtAFailureAndDropsWhatThatEmitted(t *testing.T) {
	for says, fail := range map[string]func() error{
		"no good":       func() error { return errors.New("no good") },
		"panic: oops":   func() error { panic("oops") },
		"not empty":     func() error { sdk.Delete(""); return nil },
		"not a counter": func() error { sdk.Put("k", []byte("text")); sdk.Add("k", 1); return nil },
		"overflow":      func() error { sdk.Add("k", math.MaxInt64); sdk.Add("k", 1); return nil },
	} {
		sdk.Handle(func(m sdk.Message) error {
			require.Nil(t, sdk.Get("k"), "state is left from another Try")
			if sdk.Emit(m); m.Key == "bad" {
				return fail()
			}
			return nil
		})
		emitted, err := sdk.Try(sdk.Message{Key: "good", Topic: "in"}, sdk.Message{Key: "bad"}, sdk.Message{Key: "late"})
		require.ErrorContains(t, err, "message 1: ")
		require.ErrorContains(t, err, says)
		require.Equal(t, []sdk.Message{{Key: "good", Properties: map[string]string{}}}, emitted)
	}
	require.Panics(t, func() { sdk.Emit(sdk.Message{}) })
}
