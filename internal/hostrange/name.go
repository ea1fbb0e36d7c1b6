package hostrange

import "regexp"

// NameRule says in words what IsName checks.
const NameRule = "starts with a letter or digit, has only those and . _ -, and is at most 200 long"

var nameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// IsName reports whether a host may be called name.
func IsName(name string) bool { return len(name) <= 200 && nameForm.MatchString(name) }
