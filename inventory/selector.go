package inventory

import "k8s.io/apimachinery/pkg/labels"

// Selector is a Kubernetes label selector. Its zero value matches everything.
type Selector struct{ parsed labels.Selector }

// ParseSelector reads Kubernetes' selector syntax, such as "rack=r1,role!=db".
func ParseSelector(text string) (Selector, error) {
	parsed, err := labels.Parse(text)
	return Selector{parsed}, err
}

// Matches reports whether the labels satisfy the selector.
func (s Selector) Matches(set map[string]string) bool {
	return s.parsed == nil || s.parsed.Matches(labels.Set(set))
}

func (s Selector) String() string {
	if s.parsed == nil {
		return ""
	}
	return s.parsed.String()
}
