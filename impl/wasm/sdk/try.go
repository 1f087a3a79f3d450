//go:build !wasip1

package sdk

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"geminga/impl/wasm/abi"
)

// trial stands in for the runner during one Try.
var trial struct {
	sync.Mutex
	state   map[string]string // Nil outside Try.
	emitted []Message
}

// Try is for unit tests, and is not in a module. It hands the messages to the handler in turn, with
// state that starts empty. It returns what was emitted, each with its output as Topic, or none if that
// is every output. It stops at the first message that fails, and leaves out what was emitted for that.
// The runner's limits, and its names of outputs, are not checked.
func Try(messages ...Message) ([]Message, error) {
	if handler == nil {
		return nil, errors.New("sdk.Handle has not been called")
	}
	trial.Lock()
	defer trial.Unlock()
	trial.state, trial.emitted = map[string]string{}, nil
	defer func() { trial.state = nil }()
	for i, message := range messages {
		before := trial.emitted
		if err := attempt(decode(encode(message.Topic, message))); err != nil {
			return before, fmt.Errorf("message %d: %w", i, err)
		}
	}
	return trial.emitted, nil
}

func attempt(message Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return handler(message)
}

func decode(encoded []byte) Message {
	m, err := abi.Parse(encoded)
	if err != nil {
		panic(err)
	}
	return messageOf(m)
}

func emit(message string) {
	checkTrial()
	trial.emitted = append(trial.emitted, decode([]byte(message)))
}

func stateValue(key string) []byte {
	if checkKey(key); trial.state[key] == "" {
		return nil
	}
	return []byte(trial.state[key])
}

func statePut(key, value string) {
	checkKey(key)
	trial.state[key] = value
}

func stateAdd(key string, amount int64) (sum int64) {
	if text := stateValue(key); text != nil {
		var err error
		if sum, err = strconv.ParseInt(string(text), 10, 64); err != nil {
			panic("the key's value is not a counter")
		}
	}
	if sum+amount < sum != (amount < 0) {
		panic("the counter would overflow")
	}
	statePut(key, strconv.FormatInt(sum+amount, 10))
	return sum + amount
}

func checkKey(key string) {
	if checkTrial(); key == "" {
		panic("state needs a key that is not empty")
	}
}

func checkTrial() {
	if trial.state == nil {
		panic("package sdk works only in a module, or in a handler that Try calls")
	}
}
