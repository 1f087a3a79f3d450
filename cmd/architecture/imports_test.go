package architecture

import (
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// layer is a package and the sub-packages that have no layer of their own.
type layer struct {
	path          string
	only          []string // If set, the only other layers that it may import.
	deterministic bool
	forTests      bool // Nothing but tests may import it.
}

// layers runs from top to bottom. A layer imports only those below it.
var layers = []layer{
	{path: "cmd/architecture", forTests: true},
	{path: "cmd/mutants"},
	{path: "cmd/coverage"},
	{path: "cmd/geminga"},
	{path: "cmd/examples"},
	{path: "cmd/interop"},
	{path: "fuzz"},
	{path: "sim"},
	{path: "sim/geo", deterministic: true},
	{path: "sim/errand", deterministic: true},
	{path: "sim/cast", deterministic: true},
	{path: "sim/world", deterministic: true, only: []string{"impl/env", "impl/assert"}},
	{path: "sim/workload", deterministic: true, only: []string{"sim/field", "sim/draw", "model", "impl/client", "impl/wire", "impl/policy", "impl/env", "impl/queue", "impl/assert"}},
	{path: "sim/field", only: []string{"impl/assert"}},
	{path: "sim/draw", deterministic: true, only: []string{}},
	{path: "linearizability", only: []string{"model"}},
	{path: "model", deterministic: true, only: []string{}},
	{path: "impl/connector"},
	{path: "impl/wasm"},
	{path: "impl/function/builtin"},
	{path: "impl/server"},
	{path: "impl/pulsar"},
	{path: "impl/inspect"},
	{path: "impl/host"},
	{path: "impl/env/envtest", forTests: true, only: []string{"impl/env"}},
	{path: "impl/node", deterministic: true},
	{path: "impl/broker", deterministic: true},
	{path: "impl/function", deterministic: true},
	{path: "impl/client", deterministic: true},
	{path: "impl/coordinator", deterministic: true},
	{path: "impl/topic", deterministic: true},
	{path: "impl/schema", deterministic: true},
	{path: "impl/auth", deterministic: true},
	{path: "impl/policy", deterministic: true},
	{path: "impl/journal", deterministic: true},
	{path: "impl/log", deterministic: true},
	{path: "impl/ledger", deterministic: true},
	{path: "impl/bookie", deterministic: true},
	{path: "impl/wire", deterministic: true},
	{path: "impl/meta", deterministic: true},
	{path: "impl/env", deterministic: true},
	{path: "impl/format", deterministic: true},
	{path: "impl/idtable", deterministic: true},
	{path: "impl/bitmap", deterministic: true},
	{path: "impl/queue", deterministic: true},
	{path: "impl/spare", deterministic: true},
	{path: "impl/prefetch", deterministic: true},
	{path: "impl/assert", deterministic: true},
}

// depthOf returns the index of the layer that fits a package most closely, or -1.
func depthOf(packagePath string) int {
	depth := -1
	for i, l := range layers {
		if strings.HasPrefix(packagePath+"/", module+"/"+l.path+"/") && (depth < 0 || len(l.path) > len(layers[depth].path)) {
			depth = i
		}
	}
	return depth
}

func checkImports(p *packages.Package, report func(token.Pos, string)) {
	depth := depthOf(p.PkgPath)
	for _, file := range p.Syntax {
		if depth < 0 {
			report(file.Package, "the package is not in the list of layers")
			continue
		}
		for _, spec := range file.Imports {
			switch own, other := layers[depth], depthOf(strings.Trim(spec.Path.Value, `"`)); {
			case other < 0 || other == depth:
			case other < depth:
				report(spec.Pos(), layers[other].path+" is above "+own.path)
			case layers[other].forTests:
				report(spec.Pos(), layers[other].path+" is for tests only")
			case own.only != nil && !slices.Contains(own.only, layers[other].path):
				report(spec.Pos(), own.path+" must stay apart from "+layers[other].path)
			}
		}
	}
}
