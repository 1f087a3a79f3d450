package protocol

import "fmt"

// keptBytesMax is the largest buffer that a decoder keeps for the next split message.
const keptBytesMax = 2 << 20

// Decoder cuts a byte stream into messages. It copies only a message that arrives in pieces.
// The zero value is ready to use.
type Decoder struct {
	partial []byte
}

// Feed handles each message that the data completes. It stops at the first error, its own or the
// handler's, after which the decoder is of no use.
func (d *Decoder) Feed(data []byte, handle func(Message) error) error {
	for len(d.partial) > 0 {
		m, size, err := parse(d.partial)
		if err != nil {
			return err
		}
		if missing := size - len(d.partial); missing > 0 {
			if len(data) == 0 {
				return nil
			}
			taken := min(missing, len(data))
			d.partial, data = append(d.partial, data[:taken]...), data[taken:]
			continue
		}
		if d.partial = d.partial[:0]; cap(d.partial) > keptBytesMax {
			d.partial = nil
		}
		if err := handle(m); err != nil {
			return err
		}
	}
	for len(data) > 0 {
		m, size, err := parse(data)
		if err != nil {
			return err
		}
		if size > len(data) {
			d.partial = append(d.partial, data...)
			return nil
		}
		if err := handle(m); err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

// parse reads the message that the data starts with. A size beyond the data is how much it needs.
func parse(data []byte) (m Message, size int, err error) {
	if data[0] != version {
		return m, 0, fmt.Errorf("%w: it has protocol version %d, and this build speaks %d", ErrMalformed, data[0], version)
	}
	if len(data) < HeaderBytes {
		return m, HeaderBytes, nil
	}
	header, bodyBytes, err := parseHeader(data)
	size = HeaderBytes + bodyBytes
	if err != nil || size > len(data) {
		return m, size, err
	}
	return Message{Header: header, Body: data[HeaderBytes:size:size]}, size, nil
}
