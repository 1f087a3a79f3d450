package host

import (
	"fmt"
	"net"
	"strconv"
)

// CheckAddress reports whether a listen address has the form HOST:PORT.
func CheckAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%q is not of the form HOST:PORT", address)
	}
	return CheckPort(port)
}

// CheckPort reports whether a text is the number of a port.
func CheckPort(port string) error {
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("%q is not a port from 0 to 65535", port)
	}
	return nil
}
