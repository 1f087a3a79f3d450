package architecture

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// program is a module with its types. Only other modules are compiled for that: the go command would
// take minutes over each package's variants for tests.
type program struct {
	plain     []*packages.Package // Without tests, which may use any layer and any means.
	withTests []*packages.Package // Those, and then again with their tests.
	foreign   map[string]*types.Package
	paths     []string // Of every file, Go or not.

	positions *token.FileSet
	parsed    map[string]*ast.File // Variants share their syntax, so a position names one thing in all of them.
}

var loadSource = sync.OnceValues(func() (*program, error) { return loadProgram("../..") })

func source(t *testing.T) *program {
	p, err := loadSource()
	require.NoError(t, err)
	return p
}

func load(t *testing.T, root string) *program {
	p, err := loadProgram(root)
	require.NoError(t, err)
	return p
}

func loadProgram(root string) (*program, error) {
	p := &program{foreign: map[string]*types.Package{}, positions: token.NewFileSet(), parsed: map[string]*ast.File{}}
	if err := p.findFiles(root); err != nil {
		return nil, err
	}
	const graph = packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps
	roots, err := packages.Load(&packages.Config{Dir: root, Mode: graph, Tests: true}, "./...")
	if err != nil {
		return nil, err
	}
	p.withTests = slices.DeleteFunc(roots, func(one *packages.Package) bool { return strings.HasSuffix(one.ID, ".test") })
	if err := p.loadForeign(root); err != nil {
		return nil, err
	}
	for _, one := range p.withTests {
		if _, err := p.typesOf(one); err != nil {
			return nil, err
		}
		if one.ID == one.PkgPath {
			p.plain = append(p.plain, one)
		}
	}
	return p, nil
}

// findFiles also informs the test cache, which knows of the files that this process looks at, but not of the go command's.
func (p *program) findFiles(root string) error {
	root, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			p.paths = append(p.paths, path)
		case path != root && strings.HasPrefix(entry.Name(), "."), path == filepath.Join(root, "bin"):
			return fs.SkipDir
		}
		return nil
	})
}

func isOurs(packagePath string) bool { return strings.HasPrefix(packagePath, module+"/") }

func (p *program) loadForeign(root string) error {
	paths := []string{"encoding"} // A type can implement its interfaces with no import.
	for _, one := range p.withTests {
		for _, imported := range one.Imports {
			if !isOurs(imported.PkgPath) {
				paths = append(paths, imported.PkgPath)
			}
		}
	}
	slices.Sort(paths)
	loaded, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes, Fset: p.positions}, slices.Compact(paths)...)
	for _, one := range loaded {
		p.foreign[one.PkgPath] = one.Types
		for _, failure := range one.Errors {
			err = errors.Join(err, failure)
		}
	}
	return err
}

type importer func(path string) (*types.Package, error)

func (i importer) Import(path string) (*types.Package, error) { return i(path) }

func (p *program) typesOf(one *packages.Package) (_ *types.Package, err error) {
	switch {
	case len(one.Errors) > 0:
		return nil, one.Errors[0]
	case !isOurs(one.PkgPath):
		return p.foreign[one.PkgPath], nil
	case one.Types != nil:
		return one.Types, nil
	}
	for _, path := range one.GoFiles {
		if p.parsed[path] == nil {
			if p.parsed[path], err = parser.ParseFile(p.positions, path, nil, parser.ParseComments|parser.SkipObjectResolution); err != nil {
				return nil, err
			}
		}
		one.Syntax = append(one.Syntax, p.parsed[path])
	}
	one.Fset, one.TypesInfo = p.positions, &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Selections: map[*ast.SelectorExpr]*types.Selection{},
	}
	config := types.Config{
		Importer:         importer(func(path string) (*types.Package, error) { return p.typesOf(one.Imports[path]) }),
		IgnoreFuncBodies: !slices.Contains(p.withTests, one), // It is built again only because of another package's test.
	}
	one.Types, err = config.Check(one.PkgPath, p.positions, one.Syntax, one.TypesInfo)
	return one.Types, err
}
