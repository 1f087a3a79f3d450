package rest

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLargeRepliesThatWaitHoldUpOnlyOtherLargeOnes(t *testing.T) {
	statusFor := func(bytes int) int {
		recorder := httptest.NewRecorder()
		writeBody(recorder, http.StatusOK, "text/plain", make([]byte, bytes))
		return recorder.Code
	}
	const large = smallReplyBytes + 1
	require.NoError(t, withRoomFor(largeRepliesBytesMax-large, func() {
		require.Equal(t, http.StatusOK, statusFor(large))
		require.Equal(t, http.StatusServiceUnavailable, statusFor(large+1))
	}))
	require.NoError(t, withRoomFor(2*largeRepliesBytesMax, func() {
		require.Equal(t, http.StatusOK, statusFor(smallReplyBytes))
	}))
	require.Zero(t, largeRepliesBytes.Load())
}
