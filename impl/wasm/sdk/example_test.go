//go:build !wasip1

package sdk_test

import (
	"fmt"

	"geminga/impl/wasm/sdk"
)

// A function that numbers the messages of each key. A module calls Handle in init, and has no use for Try.
func Example() {
	sdk.Handle(func(m sdk.Message) error {
		m.Properties["number"] = fmt.Sprint(sdk.Add("seen "+m.Key, 1))
		sdk.Emit(m)
		return nil
	})

	emitted, err := sdk.Try(sdk.Message{Key: "ada"}, sdk.Message{Key: "alan"}, sdk.Message{Key: "ada"})
	for _, m := range emitted {
		fmt.Println(m.Key, m.Properties["number"])
	}
	fmt.Println(err)
	// Output:
	// ada 1
	// alan 1
	// ada 2
	// <nil>
}

// A function that passes on only the changes of each key's value.
func ExampleEmitTo() {
	sdk.Handle(func(m sdk.Message) error {
		if string(sdk.Get(m.Key)) != string(m.Value) {
			sdk.Put(m.Key, m.Value)
			sdk.EmitTo("changes", m)
		}
		return nil
	})

	open, shut := sdk.Message{Key: "door", Value: []byte("open")}, sdk.Message{Key: "door", Value: []byte("shut")}
	emitted, err := sdk.Try(open, open, shut)
	for _, m := range emitted {
		fmt.Printf("%s: %s\n", m.Topic, m.Value)
	}
	fmt.Println(err)
	// Output:
	// changes: open
	// changes: shut
	// <nil>
}
