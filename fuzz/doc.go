// Package fuzz holds rapid state machines, which compare one component with a plain model, and native
// fuzz targets for what Geminga parses. Both use only exported APIs. Run more cases with
//
//	go test ./fuzz -rapid.checks=10000
//	make fuzz
package fuzz
