package architecture

import (
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// exports knows which exported functions, types, constants, variables and methods are needed outside
// their package. Fields are left alone, since encoders find them by reflection. A declaration is known
// by its position. In doubt, a name is needed.
type exports struct {
	*program
	declared     map[token.Pos]types.Object
	used, needed map[token.Pos]bool
	// These are what a new name could collide with: the names in each package, and the types that have each method.
	takenIn     map[string]map[string]bool
	takenBeside map[token.Pos][]types.Type
}

func surveyExports(t *testing.T, all *program) *exports {
	e := &exports{
		program: all, declared: map[token.Pos]types.Object{}, used: map[token.Pos]bool{}, needed: map[token.Pos]bool{},
		takenIn: map[string]map[string]bool{}, takenBeside: map[token.Pos][]types.Type{},
	}
	for _, p := range all.plain {
		e.findDeclarations(p)
	}
	for _, p := range all.withTests {
		e.findUses(p)
	}
	e.findImplementations()
	require.NoError(t, e.findMentions())
	for _, p := range all.plain {
		e.keepConstantsTogether(p)
	}
	return e
}

func (e *exports) check(p *packages.Package, report func(token.Pos, string)) {
	var found []types.Object
	for at, object := range e.declared {
		if object.Pkg() == p.Types && !e.needed[at] {
			found = append(found, object)
		}
	}
	slices.SortFunc(found, func(a, b types.Object) int { return int(a.Pos() - b.Pos()) })
	for _, object := range found {
		if !e.used[object.Pos()] {
			report(object.Pos(), object.Name()+" is never used")
		} else if e.isNeedless(object) {
			report(object.Pos(), object.Name()+" need not be exported")
		}
	}
}

// isNeedless lets off a name whose other spelling is taken, as a getter's is by its field.
func (e *exports) isNeedless(object types.Object) bool {
	name := unexported(object.Name())
	switch {
	case e.needed[object.Pos()] || token.IsKeyword(name):
		return false
	case isPackageLevel(object):
		return !e.takenIn[object.Pkg().Path()][name] && types.Universe.Lookup(name) == nil && name != "init" && name != "main"
	}
	return !slices.ContainsFunc(e.takenBeside[object.Pos()], func(t types.Type) bool {
		other, index, _ := types.LookupFieldOrMethod(t, true, object.Pkg(), name)
		return other != nil || index != nil
	})
}

// unexported turns HTTPServer into httpServer, and IDs into ids.
func unexported(name string) string {
	capitals := strings.IndexFunc(name+"_", func(r rune) bool { return !unicode.IsUpper(r) })
	if rest := name[capitals:]; capitals > 1 && rest != "" && rest != "s" && unicode.IsLower(rune(rest[0])) {
		capitals--
	}
	return strings.ToLower(name[:capitals]) + name[capitals:]
}

func (e *exports) findDeclarations(p *packages.Package) {
	for name, object := range p.TypesInfo.Defs {
		if !name.IsExported() || isPublic(p.PkgPath) || object == nil {
			continue
		}
		function, isFunction := object.(*types.Func)
		if isPackageLevel(object) || isFunction && !types.IsInterface(function.Signature().Recv().Type()) {
			if !ast.IsGenerated(e.parsed[e.positions.File(name.Pos()).Name()]) {
				e.declared[name.Pos()] = object
			}
		}
	}
}

func (e *exports) findUses(p *packages.Package) {
	receivers := map[*ast.Ident]bool{} // A type's own methods do not keep it alive.
	taken := e.takenIn[p.PkgPath]
	if taken == nil {
		taken = map[string]bool{}
		e.takenIn[p.PkgPath] = taken
	}
	for _, imported := range p.Imports {
		taken[imported.Name] = true
	}
	for _, file := range p.Syntax {
		for _, declaration := range file.Decls {
			if function, is := declaration.(*ast.FuncDecl); is && function.Recv != nil {
				for node := range ast.Preorder(function.Recv) {
					if name, is := node.(*ast.Ident); is {
						receivers[name] = true
					}
				}
			}
		}
	}
	for name, object := range p.TypesInfo.Defs {
		if field, is := object.(*types.Var); is && field.Embedded() {
			e.needType(field.Type()) // It names a field.
		} else if object == nil || object.Parent() != nil {
			taken[name.Name] = true
		}
	}
	for name, object := range p.TypesInfo.Uses {
		if e.declared[object.Pos()] != nil && !receivers[name] {
			e.used[object.Pos()] = true
		}
		if object.Pkg() != nil && object.Pkg().Path() != p.PkgPath && isOurs(object.Pkg().Path()) {
			e.need(object)
		}
	}
}

// need also takes in the types that a user of the object meets.
func (e *exports) need(object types.Object) {
	if e.needed[object.Pos()] || object.Pkg() == nil || !isOurs(object.Pkg().Path()) {
		return
	}
	e.needed[object.Pos()] = true
	if _, isType := object.(*types.TypeName); isType {
		e.needType(types.Unalias(object.Type()))
		e.needType(object.Type().Underlying())
	} else {
		e.needType(object.Type())
	}
}

func (e *exports) needType(t types.Type) {
	switch t := t.(type) {
	case interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		e.need(t.Obj())
		for argument := range t.TypeArgs().Types() {
			e.needType(argument)
		}
	case *types.Map:
		e.needType(t.Key())
		e.needType(t.Elem())
	case interface{ Elem() types.Type }:
		e.needType(t.Elem())
	case *types.Signature:
		for _, v := range slices.Concat(slices.Collect(t.Params().Variables()), slices.Collect(t.Results().Variables())) {
			e.needType(v.Type())
		}
		for parameter := range t.TypeParams().TypeParams() {
			e.needType(parameter.Constraint())
		}
	case *types.Struct:
		for field := range t.Fields() {
			if field.Exported() {
				e.need(field)
			}
		}
	case *types.Interface:
		for method := range t.Methods() {
			if method.Exported() {
				e.need(method)
			}
		}
	}
}

// findImplementations needs the methods of each type that has all those of some interface, by their names.
func (e *exports) findImplementations() {
	interfaces := e.interfaces()
	for _, p := range e.withTests {
		for _, object := range p.TypesInfo.Defs {
			if _, isType := object.(*types.TypeName); !isType || types.IsInterface(object.Type()) {
				continue
			}
			methods := map[string]types.Object{}
			for selection := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				method := selection.Obj()
				methods[method.Name()], e.takenBeside[method.Pos()] = method, append(e.takenBeside[method.Pos()], object.Type())
			}
			for first := range methods {
				for _, names := range interfaces[first] {
					if !slices.ContainsFunc(names, func(name string) bool { return methods[name] == nil }) {
						for _, name := range names {
							e.needed[methods[name].Pos()] = true
						}
					}
				}
			}
		}
	}
}

// interfaces gives the names of each one's methods, by the first of them.
func (e *exports) interfaces() map[string][][]string {
	found := map[string][][]string{"Error": {{"Error"}}, "Unwrap": {{"Unwrap"}}, "Is": {{"Error", "Is"}}, "As": {{"As", "Error"}}}
	add := func(t types.Type) {
		if methods, is := t.Underlying().(*types.Interface); is && methods.NumMethods() > 0 {
			var names []string
			for method := range methods.Methods() {
				names = append(names, method.Name())
			}
			if !slices.ContainsFunc(found[names[0]], func(other []string) bool { return slices.Equal(names, other) }) {
				found[names[0]] = append(found[names[0]], names)
			}
		}
	}
	for _, p := range e.foreign {
		for _, name := range p.Scope().Names() {
			add(p.Scope().Lookup(name).Type())
		}
	}
	for _, p := range e.withTests {
		for _, expression := range p.TypesInfo.Types {
			add(expression.Type)
		}
	}
	return found
}

var (
	exportedWord = regexp.MustCompile(`\.?\b[A-Z]\w*`)
	quotedPath   = regexp.MustCompile(`"` + module + `/[\w/]+"`)
	mutatedFile  = regexp.MustCompile(`(?m)^--- file (\S+)/`)
)

// findMentions goes by text where there are no types: in templates, in mutants, and in Go files of other
// modules and platforms.
func (e *exports) findMentions() error {
	byName := map[string][]types.Object{}
	for _, object := range e.declared {
		byName[object.Name()] = append(byName[object.Name()], object)
	}
	for _, path := range e.paths {
		kind := filepath.Ext(path)
		if e.parsed[path] != nil || !slices.Contains([]string{".go", ".html", ".mutant"}, kind) {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		text := string(content)
		imports, mutated := quotedPath.FindAllString(text, -1), mutatedFile.FindAllStringSubmatch(text, -1)
		if kind == ".mutant" {
			_, text, _ = strings.Cut(text, "--- file")
		}
		for _, word := range exportedWord.FindAllString(text, -1) {
			name, selected := strings.CutPrefix(word, ".")
			for _, object := range byName[name] {
				home := object.Pkg()
				if slices.ContainsFunc(mutated, func(match []string) bool { return module+"/"+match[1] == home.Path() }) ||
					selected && (!isPackageLevel(object) || slices.Contains(imports, `"`+home.Path()+`"`) || strings.Contains(text, home.Name()+word)) {
					e.need(object)
				}
			}
		}
	}
	return nil
}

// keepConstantsTogether needs all the values of a needed type, and all of a list of names if it needs one.
func (e *exports) keepConstantsTogether(p *packages.Package) {
	for _, file := range p.Syntax {
		for _, declaration := range file.Decls {
			block, is := declaration.(*ast.GenDecl)
			if !is || block.Tok != token.CONST {
				continue
			}
			var list []types.Object
			for _, spec := range block.Specs {
				for _, name := range spec.(*ast.ValueSpec).Names {
					constant := p.TypesInfo.Defs[name].(*types.Const)
					named, isNamed := constant.Type().(*types.Named)
					if isNamed && named.Obj().Pkg() == p.Types && e.needed[named.Obj().Pos()] {
						e.need(constant)
					} else if isNamed && isOurs(named.Obj().Pkg().Path()) || constant.Type() == types.Typ[types.UntypedString] {
						list = append(list, constant)
					}
				}
			}
			if slices.ContainsFunc(list, func(constant types.Object) bool { return e.needed[constant.Pos()] }) {
				for _, constant := range list {
					e.needed[constant.Pos()] = true
				}
			}
		}
	}
}
