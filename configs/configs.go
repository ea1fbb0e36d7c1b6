// Package configs holds the files that nodepower ships for a site to apply.
package configs

import "embed"

// RBAC holds rbac/*.yaml. "nodepower check" tests an account against these
// files, so what it asks for and what they grant cannot differ.
//
//go:embed rbac/*.yaml
var RBAC embed.FS
