// Command nodepower turns bare-metal machines off and on through their BMCs,
// without hurting what runs on them.
package main

import (
	"os"

	"github.com/nodepower/nodepower/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args, os.Stdin, os.Stdout, os.Stderr)) }
