// Package api holds the record of what has been released, and checks the Go API against it.
package api

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/weir/weir/internal/testkit"
)

const module = "github.com/weir/weir"

func TestTheGoAPIIsKept(t *testing.T) {
	// Source is loaded, and not export data, so that Go's test cache sees each change.
	all := testkit.Must(packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedSyntax}, module+"/..."))
	if packages.PrintErrors(all) > 0 {
		t.FailNow()
	}
	var offered []string
	for _, p := range all {
		if p.Name == "main" || strings.Contains(p.PkgPath, "/internal/") {
			continue
		}
		for _, name := range p.Types.Scope().Names() {
			for _, line := range describe(p.Types.Scope().Lookup(name)) {
				// A program cannot call what takes an internal type.
				if !strings.Contains(line, "internal/") {
					offered = append(offered, "weir"+strings.TrimPrefix(p.PkgPath, module)+": "+line)
				}
			}
		}
	}
	testkit.Kept(t, "go.txt", offered)
}

// describe returns each thing about a declaration that a program can depend on.
func describe(o types.Object) (lines []string) {
	if !o.Exported() {
		return nil
	}
	w := writer{o.Pkg()}
	switch o := o.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", o.Name(), w.text(o.Type()), o.Val().ExactString())}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", o.Name(), w.text(o.Type()))}
	case *types.Func:
		return []string{"func " + w.function(o)}
	}
	add := func(format string, args ...string) {
		lines = append(lines, fmt.Sprintf(format, o.Name(), strings.Join(args, " ")))
	}
	switch underlying := o.Type().Underlying().(type) {
	case *types.Struct:
		add("type %s %s", "struct")
		// One with private fields is a handle, unless it is passed by value.
		if types.Comparable(underlying) && (types.NewMethodSet(o.Type()).Len() > 0 || underlying.Field(0).Exported()) {
			add("type %s %s", "is comparable")
		}
		for i := range underlying.NumFields() {
			if f := underlying.Field(i); f.Exported() {
				add("field %s.%s", strings.TrimSpace(f.Name()+" "+w.text(f.Type())+" "+underlying.Tag(i)))
			}
		}
	case *types.Interface:
		add("type %s %s", "interface")
		// If programs can implement it, a further method breaks them too.
		if methods := slices.Collect(underlying.Methods()); !slices.ContainsFunc(methods, func(m *types.Func) bool { return !m.Exported() }) {
			add("type %s is implemented by programs; methods: %s", fmt.Sprint(len(methods)))
		}
	default:
		add("type %s %s", w.text(underlying))
	}
	values := types.NewMethodSet(o.Type())
	for m := range values.Methods() {
		if m.Obj().Exported() {
			add("method %s.%s", w.function(m.Obj().(*types.Func)))
		}
	}
	for m := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if m.Obj().Exported() && values.Lookup(o.Pkg(), m.Obj().Name()) == nil {
			add("method (*%s).%s", w.function(m.Obj().(*types.Func)))
		}
	}
	return lines
}

// A writer spells types as one package sees them, without the names of parameters.
type writer struct{ from *types.Package }

func (w writer) function(f *types.Func) string {
	name := f.Name()
	for p := range f.Signature().TypeParams().TypeParams() {
		name += fmt.Sprintf("[%s %s]", p, w.text(p.Constraint()))
	}
	return name + strings.TrimPrefix(w.text(f.Type()), "func")
}

func (w writer) text(t types.Type) string {
	return types.TypeString(unnamed(t), func(p *types.Package) string {
		if p == w.from {
			return ""
		}
		return strings.TrimPrefix(strings.TrimPrefix(p.Path(), "github.com/weir/"), "github.com/")
	})
}

func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var all []*types.Var
		for v := range tuple.Variables() {
			all = append(all, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(all...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(signature.Params()), strip(signature.Results()), signature.Variadic())
}
