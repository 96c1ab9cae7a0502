// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

import (
	"path"
	"path/filepath"
	"strings"
)

// defaultClone is where the README has the clone.
const defaultClone = "bulkhead"

// clone is the folder that a build takes the pack from. Its paths have forward slashes, which OCB takes on any system.
type clone struct {
	root   string // absolute, or relative to dir
	output string // the builder config's dist.output_path
	dir    string // the absolute folder that OCB runs in
}

// findClone returns the folder that the file takes the pack from already, or else the README's.
func (f *file) findClone(dir string) clone {
	c := clone{root: defaultClone, output: slashed(f.outputPath), dir: slashed(dir)}
	for _, m := range f.modules {
		inPack, ok := strings.CutPrefix(m.name, pack)
		if !ok {
			continue
		}
		if root, ok := rootOf(m.path, inPack); ok {
			c.root = root
			return c
		}
	}
	for _, r := range f.replaces {
		inPack, ok := strings.CutPrefix(r.module, pack)
		if !ok || r.folder == "" {
			continue
		}
		if root, ok := rootOf(within(c.output, slashed(r.folder)), inPack); ok {
			c.root = root
			return c
		}
	}
	return c
}

// takesFromTags reports whether the file has components of the pack, and none of them from a folder.
func (f *file) takesFromTags() bool {
	tagged := false
	for _, m := range f.modules {
		if !strings.HasPrefix(m.name, pack) {
			continue
		}
		if f.takesFromFolder(m) {
			return false
		}
		tagged = true
	}
	return tagged
}

// takesFromFolder reports whether one of the pack's components comes from a folder, by its path or by "replaces".
func (f *file) takesFromFolder(m module) bool {
	r, _ := f.replacementOf(strings.TrimPrefix(m.name, pack))
	return m.path != "" || r.folder != ""
}

// rootOf returns the clone that has the module in the given folder.
func rootOf(folder, packModule string) (string, bool) {
	folder = path.Clean(slashed(folder))
	if folder == packModule {
		return ".", true
	}
	return strings.CutSuffix(folder, "/"+packModule)
}

// suitsPath reports whether the key "path" can name the clone's folders. OCB writes such a path into its go.mod
// without quotes, and without the "./" that a folder below output_path needs there.
func (c clone) suitsPath() bool {
	root := within(c.dir, c.root)
	belowOutput := c.output != "" && strings.HasPrefix(root+"/", path.Clean(within(c.dir, c.output))+"/")
	return !belowOutput && !needsQuotes(root)
}

// needsQuotes reports whether go.mod would split a folder's name into several tokens.
func needsQuotes(folder string) bool {
	return strings.ContainsAny(folder, " \t\n\"'`(),[]{}")
}

// path returns a module's folder as the key "path" takes it.
func (c clone) path(packModule string) string {
	return dotted(path.Join(c.root, packModule))
}

// replaceTarget returns a module's folder as "replaces" takes it. Without an output_path OCB
// builds in a temporary folder, from which only an absolute path is sure to lead back.
func (c clone) replaceTarget(packModule string) string {
	folder := within(c.dir, c.path(packModule))
	if c.output == "" || isAbsolute(c.output) || isAbsolute(c.root) {
		return folder
	}
	relative, err := filepath.Rel(within(c.dir, c.output), folder)
	if err != nil {
		return folder
	}
	return dotted(slashed(relative))
}

// misses reports whether a target of "replaces" is sure to lead elsewhere than to the module's folder.
// An absolute path may be one of another machine, so only relative ones are judged.
func (c clone) misses(target, packModule string) bool {
	if target == "" || c.output == "" || isAbsolute(target) || isAbsolute(c.output) || isAbsolute(c.root) {
		return false
	}
	return path.Join(c.dir, c.output, slashed(target)) != path.Join(c.dir, c.root, packModule)
}

func within(base, folder string) string {
	if isAbsolute(folder) {
		return folder
	}
	return path.Join(base, folder)
}

// dotted marks a relative path as one, as go.mod would take it for a module otherwise.
func dotted(folder string) string {
	if isAbsolute(folder) || strings.HasPrefix(folder, "../") {
		return folder
	}
	return "./" + folder
}

func slashed(folder string) string {
	return strings.ReplaceAll(folder, `\`, "/")
}

// isAbsolute also knows Windows's drives, as the file may have been written for another system.
func isAbsolute(folder string) bool {
	return strings.HasPrefix(folder, "/") || strings.Index(folder, ":") == 1
}
