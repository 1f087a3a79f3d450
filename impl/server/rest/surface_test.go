package rest

import (
	"strings"
	"testing"

	"geminga/cmd/architecture/surface"
)

func TestTheSurfaceIsKept(t *testing.T) {
	var lines []string
	for _, r := range routes() {
		path := strings.NewReplacer("{T}", "{domain}/{tenant}/{namespace}/{topic}", "{N}", "namespaces/{tenant}/{namespace}").Replace(r.path)
		if !strings.HasPrefix(path, "/") {
			path = "/admin/v2/" + path
		}
		if !strings.HasPrefix(path, "/internal/") { // Those are between brokers.
			lines = append(lines, path+" "+r.method)
		}
	}
	surface.Pin(t, "routes", lines)
}
