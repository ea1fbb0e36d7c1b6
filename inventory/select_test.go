package inventory

import (
	"strings"
	"testing"
)

func TestSelect(t *testing.T) {
	t.Parallel()
	inv := mustLoad(t, head+`- {name: "gpu[01-03]", labels: {rack: r2}}
- {name: "n[1-2]", node: "{name}.example.net", labels: {rack: r1}}
- {name: a-w, node: w}
- {name: b-w, node: w, cluster: b}
- {name: b-n1, node: n1, cluster: b}
clusters: {a: {}, b: {}}
defaults: {cluster: a, bmc: {address: "{name}"}}
`)
	type list = []string
	for _, tc := range []struct {
		query      Query
		want, says string
	}{
		{query: Query{All: true}, want: "gpu01 gpu02 gpu03 n1 n2 a-w b-w b-n1"},
		{query: Query{Names: list{"n2,gpu[03,01]", "n[1-2]"}}, want: "n2 gpu03 gpu01 n1"},
		{query: Query{Names: list{"n2.example.net", "n2"}}, want: "n2"},
		{query: Query{Selector: "rack in (r1,r2)", Exclude: list{"gpu[01-02]", "n1.example.net"}}, want: "gpu03 n2"},
		{query: Query{Names: list{"n2", "gpu01", "n1"}, Selector: "rack=r1"}, want: "n2 n1"},
		{query: Query{All: true, Selector: "!rack"}, want: "a-w b-w b-n1"},
		{query: Query{}, says: "no hosts are named"},
		{query: Query{Exclude: list{"n1"}}, says: "no hosts are named"},
		{query: Query{Names: list{""}}, says: "empty"},
		{query: Query{Selector: " "}, says: "blank"},
		{query: Query{All: true, Names: list{"n1"}}, says: "not both"},
		{query: Query{Names: list{"gpu1"}}, says: `unknown host "gpu1"; did you mean "gpu01"?`},
		{query: Query{All: true, Exclude: list{"N2"}}, says: `did you mean "n2"?`},
		{query: Query{Names: list{"gpu[01-10]"}}, says: "and 4 more"},
		{query: Query{Names: list{"n[1-999999999]"}}, says: "limit"},
		{query: Query{Names: list{"w"}}, says: "such as a-w or b-w"},
		{query: Query{Selector: "rak=r1"}, says: `did you mean "rack=r1"?`},
		{query: Query{Selector: "a=b=c"}, says: "not a selector"},
		{query: Query{Names: list{"n1"}, Selector: "rack=r2"}, says: "none of the named"},
		{query: Query{Names: list{"n1"}, Exclude: list{"n1"}}, says: "excludes every host"},
	} {
		hosts, err := inv.Select(tc.query)
		var names []string
		for _, h := range hosts {
			names = append(names, h.Name)
		}
		if strings.Join(names, " ") != tc.want || (err != nil) != (tc.says != "") || err != nil && !strings.Contains(err.Error(), tc.says) {
			t.Errorf("%+v: got %v, %v; want %q, %q", tc.query, names, err, tc.want, tc.says)
		}
	}
}
