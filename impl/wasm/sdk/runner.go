//go:build wasip1

package sdk

import "geminga/impl/wasm/abi"

// A string crosses as its address and its length.

//go:wasmimport geminga take
func take(into *byte)

//go:wasmimport geminga emit
func emit(message string)

//go:wasmimport geminga fail
func fail(reason string)

//go:wasmimport geminga state_get
func stateGet(key string) (size uint32)

//go:wasmimport geminga state_put
func statePut(key, value string)

//go:wasmimport geminga state_add
func stateAdd(key string, amount int64) (sum int64)

//go:wasmexport geminga_ready
func ready() {
	if handler == nil {
		fail("it must call sdk.Handle in an init function, since main never runs")
	}
}

//go:wasmexport geminga_process
func process(size uint32) {
	m, err := abi.Parse(fetch(size))
	if err == nil {
		err = handler(messageOf(m))
	}
	if err != nil {
		fail(err.Error())
	}
}

func stateValue(key string) []byte { return fetch(stateGet(key)) }

// fetch returns what the runner has offered.
func fetch(size uint32) []byte {
	if size == 0 {
		return nil
	}
	buffer := make([]byte, size)
	take(&buffer[0])
	return buffer
}
