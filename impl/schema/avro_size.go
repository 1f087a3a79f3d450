package schema

import (
	"maps"
	"slices"
	"strings"
)

// avroCopiedBytesMax keeps a parse within a fraction of a second. The library gives every name a copy of
// its namespace, and copies the text of a type once more for each type that it lies within.
const avroCopiedBytesMax = 16 << 20

// copiedBytes estimates that work for a tamed definition, which lies within so many objects.
func copiedBytes(node any, namespaceBytes, depth int) (bytes int) {
	const punctuationBytes = 16
	switch n := node.(type) {
	case string:
		if !isAvroKeyword(n) {
			bytes = len(n) + namespaceBytes
		}
		return (bytes + punctuationBytes) * depth
	case []any:
		for _, element := range n {
			bytes += copiedBytes(element, namespaceBytes, depth)
		}
	case map[string]any:
		namespace, _ := n["namespace"].(string)
		name, _ := n["name"].(string)
		namespaceBytes = max(namespaceBytes, len(namespace), strings.LastIndexByte(name, '.'))
		for _, key := range slices.Sorted(maps.Keys(n)) {
			bytes += copiedBytes(n[key], namespaceBytes, depth+1)
		}
		aliases, _ := n["aliases"].([]any) // Even one that is spelt like a keyword is a name.
		bytes += len(aliases) * namespaceBytes * (depth + 1)
	}
	return bytes
}

func isAvroKeyword(name string) bool {
	switch name {
	case "null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "fixed", "array", "map":
		return true
	}
	return false
}
