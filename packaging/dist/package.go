package main

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"gopkg.in/yaml.v3"
)

const (
	nfpmModule = "packaging/nfpm"
	maintainer = "Nodepower maintainers <maintainers@users.noreply.nodepower.example>"
)

// writePackage has nfpm make a deb or an rpm. It has no scripts, so installing it
// enables and starts nothing.
func (r release) writePackage(ctx context.Context, path string, format format, arch string, files []file) error {
	var contents []map[string]any
	for _, f := range files {
		if !f.in(format) {
			continue
		}
		entry := map[string]any{"dst": "/usr/" + f.path, "file_info": map[string]any{"mode": uint32(f.mode.Perm())}}
		switch f.mode.Type() {
		case fs.ModeDir:
			entry["type"] = "dir"
		case fs.ModeSymlink:
			entry["type"], entry["src"] = "symlink", f.source
		default:
			entry["src"] = f.source
		}
		contents = append(contents, entry)
	}
	config, err := yaml.Marshal(map[string]any{
		"name":       "nodepower",
		"version":    r.version,
		"arch":       arch,
		"section":    "admin",
		"maintainer": maintainer,
		"homepage":   "https://" + module,
		"license":    "Apache-2.0",
		"description": "Turn bare-metal machines off and on without hurting what runs on them\n" +
			"nodepower drains a host's Kubernetes node, asks its BMC for a graceful shutdown\n" +
			"over Redfish or IPMI, and reports success only once the BMC reads Off.",
		"mtime":            r.date,
		"disable_globbing": true,
		"rpm":              map[string]any{"buildhost": "localhost"},
		"contents":         contents,
	})
	if err != nil {
		return err
	}
	configFile := filepath.Join(r.scratch, "nfpm.yaml")
	if err := os.WriteFile(configFile, config, 0o644); err != nil {
		return err
	}

	// With -n, go builds the tool and prints where it is.
	nfpm, err := output(exec.CommandContext(ctx, "go", "-C", nfpmModule, "tool", "-n", "nfpm"))
	if err != nil {
		return err
	}
	_, err = output(exec.CommandContext(ctx, nfpm, "package", "--config", configFile, "--packager", string(format), "--target", path))
	return err
}
