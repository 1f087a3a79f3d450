package architecture

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"geminga/cmd/architecture/surface"
)

// publicPackages are those that docs/stability.md lets users import.
var publicPackages = []string{"impl/pulsar", "impl/server", "impl/server/servertest", "impl/wasm/sdk", "sim/simtest"}

func isPublic(packagePath string) bool {
	return slices.Contains(publicPackages, strings.TrimPrefix(packagePath, module+"/"))
}

func TestTheSurfaceIsKept(t *testing.T) {
	var lines []string
	for _, p := range source(t).plain {
		if isPublic(p.PkgPath) {
			lines = append(lines, apiOf(p.Types, func(token.Pos, string) {})...)
		}
	}
	surface.Pin(t, "go", append(lines, moduleCalls(t)...))
}

// checkLeaks objects to a public name that mentions a type of any other package but the standard ones.
func checkLeaks(p *packages.Package, report func(token.Pos, string)) {
	if isPublic(p.PkgPath) {
		apiOf(p.Types, report)
	}
}

// api describes a package in lines, so that whatever could break a user changes a line, and an addition adds one.
type api struct {
	of     *types.Package
	report func(token.Pos, string)
	lines  []string
}

func apiOf(p *types.Package, report func(token.Pos, string)) []string {
	a := &api{of: p, report: report}
	for _, name := range p.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := p.Scope().Lookup(name).(type) {
		case *types.Const:
			a.add("%s const %s = %s", name, a.spell(object, object.Type()), object.Val().ExactString())
		case *types.Var:
			a.add("%s var %s", name, a.spell(object, object.Type()))
		case *types.Func:
			a.add("%s %s", name, a.spell(object, object.Type()))
		case *types.TypeName:
			a.addType(object)
		}
	}
	return a.lines
}

func (a *api) add(format string, args ...any) {
	a.lines = append(a.lines, a.of.Name()+"."+fmt.Sprintf(format, args...))
}

func (a *api) addType(declared *types.TypeName) {
	name, t := declared.Name(), declared.Type()
	if declared.IsAlias() {
		a.add("%s = %s", name, a.spell(declared, types.Unalias(t)))
		return
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		a.add("%s struct", name)
		if types.Comparable(t) {
			a.add("%s is comparable", name)
		}
		for field := range underlying.Fields() {
			if field.Exported() {
				a.add("%s.%s field %s", name, field.Name(), a.spell(field, field.Type()))
			}
		}
	case *types.Interface:
		a.add("%s interface", name)
		if !slices.ContainsFunc(slices.Collect(underlying.Methods()), func(m *types.Func) bool { return !m.Exported() }) {
			a.report(declared.Pos(), "users could implement "+name+", so it could never gain a method")
		}
	default:
		a.add("%s type %s", name, a.spell(declared, underlying))
	}
	ofValue := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{ofValue, types.NewMethodSet(types.NewPointer(t))} {
		for selection := range set.Methods() {
			if method := selection.Obj(); method.Exported() && (set == ofValue || ofValue.Lookup(a.of, method.Name()) == nil) {
				a.add("%s.%s %s %s", name, method.Name(), map[bool]string{true: "method", false: "pointer method"}[set == ofValue], a.spell(method, method.Type()))
			}
		}
	}
}

// spell leaves out the names of parameters, which may change.
func (a *api) spell(user types.Object, t types.Type) string {
	return types.TypeString(unnamed(t), func(other *types.Package) string {
		first, _, _ := strings.Cut(other.Path(), "/")
		if first == module && !isPublic(other.Path()) || strings.Contains(first, ".") {
			a.report(user.Pos(), user.Name()+" shows a type of "+other.Path())
		}
		return other.Name()
	})
}

func unnamed(t types.Type) types.Type {
	signature, is := t.(*types.Signature)
	if !is || signature.TypeParams().Len() > 0 {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var all []*types.Var
		for v := range tuple.Variables() {
			all = append(all, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(all...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(signature.Params()), strip(signature.Results()), signature.Variadic())
}

// moduleCalls lists what passes between the runner and a module, which may have been built long ago.
func moduleCalls(t *testing.T) (lines []string) {
	const path = "../../impl/wasm/sdk/runner.go"
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.ParseComments)
	require.NoError(t, err)
	for _, declaration := range file.Decls {
		if function, is := declaration.(*ast.FuncDecl); is && function.Doc != nil {
			if directive, found := strings.CutPrefix(function.Doc.List[len(function.Doc.List)-1].Text, "//go:wasm"); found {
				lines = append(lines, "wasm "+directive+" "+types.ExprString(function.Type))
			}
		}
	}
	return lines
}
