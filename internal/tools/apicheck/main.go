// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Apicheck lists the incompatible changes to the exported Go API between two checkouts.
//
//	apicheck OLD_CHECKOUT NEW_CHECKOUT
//
// The apidiff command compares a type of another package by its name alone. So it would miss
// a field that an aliased internal type loses, and object when such a type only moves.
// This program has the apidiff library compare those types as the public package's own.
// It compiles the new checkout with dependencies no older than the old one's, as a user who upgrades does.
package main

import (
	"errors"
	"fmt"
	"go/types"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/mod/modfile"
	"golang.org/x/tools/go/packages"
)

const repository = "github.com/bulkhead-otel/bulkhead/"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: apicheck OLD_CHECKOUT NEW_CHECKOUT")
	}
	changes, err := incompatibleChanges(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	if len(changes) > 0 {
		log.Fatalf("%s\nThese changes break the released API.", strings.Join(changes, "\n"))
	}
}

func incompatibleChanges(oldCheckout, newCheckout string) ([]string, error) {
	folders, err := publicPackages(oldCheckout)
	if err != nil {
		return nil, err
	}
	if len(folders) == 0 {
		return nil, fmt.Errorf("%s has no public package", oldCheckout)
	}
	var changes []string
	for _, folder := range folders {
		fmt.Println("==", folder)
		before, err := load(filepath.Join(oldCheckout, folder))
		if err != nil {
			return nil, err
		}
		after, err := loadAsUpgrade(filepath.Join(newCheckout, folder), filepath.Join(oldCheckout, folder))
		if err != nil {
			return nil, err
		}
		for _, change := range apidiff.Changes(before, after).Changes {
			if !change.Compatible {
				// An adopted type's method is printed with the public package's path in the middle of its name.
				changes = append(changes, folder+": "+strings.ReplaceAll(change.Message, before.Path()+".", ""))
			}
		}
	}
	return changes, nil
}

// publicPackages returns the folders of the packages that others can import.
func publicPackages(checkout string) ([]string, error) {
	var folders []string
	err := fs.WalkDir(os.DirFS(checkout), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{"cmd", "internal", "testdata"}, entry.Name()):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			folders = append(folders, path.Dir(name))
		}
		return nil
	})
	slices.Sort(folders)
	return slices.Compact(folders), err
}

// loadAsUpgrade loads the module in dir with the requirements of the module in oldDir added to its own.
// The Collector moves its types between releases, which would otherwise count as our changes.
// The old module keeps its own versions, so a type that moves in a newer release is still reported.
func loadAsUpgrade(dir, oldDir string) (*types.Package, error) {
	module, err := readGoMod(dir)
	if err != nil {
		return nil, err
	}
	old, err := readGoMod(oldDir)
	if err != nil {
		return nil, err
	}
	// Of two lines for one module, Go takes the higher version.
	for _, r := range old.Require {
		module.AddNewRequire(r.Mod.Path, r.Mod.Version, true)
	}
	scratch, err := os.MkdirTemp("", "apicheck")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	merged := filepath.Join(scratch, "go.mod")
	if err := os.WriteFile(merged, modfile.Format(module.Syntax), 0o600); err != nil {
		return nil, err
	}
	return load(dir, "-mod=mod", "-modfile="+merged)
}

// readGoMod reads the go.mod of the module that dir is in.
func readGoMod(dir string) (*modfile.File, error) {
	output, err := exec.Command("go", "-C", dir, "env", "GOMOD").Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	name := strings.TrimSpace(string(output))
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return modfile.Parse(name, data, nil)
}

func load(dir string, flags ...string) (*types.Package, error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, BuildFlags: flags, Mode: packages.NeedName | packages.NeedTypes}, ".")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New(dir + " does not compile")
	}
	public := loaded[0].Types
	adoptInternalTypes(public, public, map[*types.Package]bool{})
	return public, nil
}

// adoptInternalTypes marks each type of the internal packages below importer as declared by public.
// It adds none to public's scope, so apidiff compares only those that the exported API leads to.
func adoptInternalTypes(public, importer *types.Package, seen map[*types.Package]bool) {
	for _, imported := range importer.Imports() {
		isOurs := strings.HasPrefix(imported.Path(), repository)
		if seen[imported] || !isOurs || !strings.Contains(imported.Path()+"/", "/internal/") {
			continue
		}
		seen[imported] = true
		for _, name := range imported.Scope().Names() {
			if typeName, ok := imported.Scope().Lookup(name).(*types.TypeName); ok {
				*typeName = *types.NewTypeName(typeName.Pos(), public, name, typeName.Type())
			}
		}
		adoptInternalTypes(public, imported, seen)
	}
}
