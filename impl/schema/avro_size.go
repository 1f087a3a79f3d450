package schema

import (
	"maps"
	"slices"
	"strings"
)

// avroCopiedBytesMax keeps a parse within a fraction of a second. The library writes every type's name, alias and
// reference in full, and copies the text of a type once more for each object that it lies within.
const avroCopiedBytesMax = 16 << 20

// copying estimates that work.
type copying struct {
	bytes       int
	references  int // Each counted once for every object around it.
	longestName int // By an alias, a short reference can stand for any.
}

// copiedBytes takes a tamed definition.
func copiedBytes(tree any) int {
	var c copying
	c.addType(tree, 0, 1)
	return c.bytes + c.references*c.longestName
}

func (c *copying) addText(bytes, depth int) {
	const punctuationBytes = 16
	c.bytes += (bytes + punctuationBytes) * depth
}

func (c *copying) addType(node any, namespaceBytes, depth int) {
	switch n := node.(type) {
	case string:
		if c.addText(len(n), depth); !isAvroPrimitive(n) {
			c.references += depth
		}
	case []any:
		for _, branch := range n {
			c.addType(branch, namespaceBytes, depth)
		}
	case map[string]any:
		namespace, _ := n["namespace"].(string)
		name, _ := n["name"].(string)
		namespaceBytes = max(namespaceBytes, len(namespace), strings.LastIndexByte(name, '.'))
		c.longestName = max(c.longestName, namespaceBytes+len(name))
		aliases, _ := n["aliases"].([]any)
		c.bytes += (1 + len(aliases)) * namespaceBytes * (depth + 1)
		c.addMembers(n, namespaceBytes, depth+1)
	}
}

// addMembers is for a type or a field.
func (c *copying) addMembers(object map[string]any, namespaceBytes, depth int) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if key == "type" || key == "items" || key == "values" {
			c.addType(object[key], namespaceBytes, depth)
			continue
		}
		list, isList := object[key].([]any)
		if !isList {
			list = []any{object[key]}
		}
		for _, element := range list {
			if field, is := element.(map[string]any); is {
				c.addMembers(field, namespaceBytes, depth+1)
			}
			text, _ := element.(string)
			c.addText(len(text), depth)
		}
	}
}

func isAvroPrimitive(name string) bool {
	return slices.Contains([]string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}, name)
}
