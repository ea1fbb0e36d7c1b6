package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

// noVersion is the release of sources that git knows nothing about.
const noVersion = "0.0.0"

var (
	// A hyphen inside a suffix has no place in an rpm's version.
	semantic  = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?$`)
	described = regexp.MustCompile(`^(?:v(.+)-(\d+)-g)?([0-9a-f]+)(\.dirty)?$`)
)

func chooseVersion(ctx context.Context, asked string) (string, error) {
	version := strings.TrimPrefix(asked, "v")
	if asked == "" {
		// Without git, or outside a repository, the description is empty.
		description, _ := output(exec.CommandContext(ctx, "git", "describe", "--tags", "--match=v[0-9]*", "--long", "--always", "--dirty=.dirty"))
		version = versionOf(description)
	}
	if !semantic.MatchString(version) {
		return "", fmt.Errorf("the version %q is not like 1.2.3 or 1.2.3-rc.1; give one with -version", version)
	}
	return version, nil
}

// versionOf turns the output of "git describe --long" into a version. Commits
// after a tag go behind a plus, as package managers sort a hyphen before the tag.
func versionOf(description string) string {
	m := described.FindStringSubmatch(description)
	if m == nil {
		return noVersion
	}
	switch tag, ahead, commit, dirty := m[1], m[2], m[3], m[4]; {
	case tag == "":
		return noVersion + "+g" + commit + dirty
	case ahead == "0" && dirty == "":
		return tag
	default:
		return tag + "+" + ahead + ".g" + commit + dirty
	}
}

func commitDate(ctx context.Context) time.Time {
	text, _ := output(exec.CommandContext(ctx, "git", "log", "-1", "--no-show-signature", "--format=%cI"))
	date, err := time.Parse(time.RFC3339, text)
	if err != nil {
		date = time.Now().Truncate(time.Second)
	}
	return date.UTC()
}
