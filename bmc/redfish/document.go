package redfish

import (
	"encoding/json"
	"slices"
	"strings"
)

// document is a JSON object that is decoded field by field, so that one
// mistyped field spoils no other. What is missing or mistyped reads as empty.
type document map[string]json.RawMessage

// parse returns nil for anything but an object.
func parse(body []byte) document { return decode[document](body) }

func decode[T any](raw []byte) (value T) {
	if json.Unmarshal(raw, &value) != nil {
		var empty T
		return empty
	}
	return value
}

func (d document) text(key string) string    { return strings.TrimSpace(decode[string](d[key])) }
func (d document) child(key string) document { return parse(d[key]) }
func (d document) link(key string) string    { return d.child(key).text("@odata.id") }

// children returns an array's items, with nil for one that is no object.
func (d document) children(key string) []document {
	var items []document
	for _, raw := range decode[[]json.RawMessage](d[key]) {
		items = append(items, parse(raw))
	}
	return items
}

// texts returns the strings in an array.
func (d document) texts(key string) []string {
	var items []string
	for _, raw := range decode[[]json.RawMessage](d[key]) {
		if item := strings.TrimSpace(decode[string](raw)); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// messages returns those of an error or a task, the most specific first.
func (d document) messages() []document {
	failure := d.child("error")
	return append(failure.children("@Message.ExtendedInfo"), d.children("Messages")...)
}

// hasMessage looks for a message by the last part of its registry id.
func (d document) hasMessage(names ...string) bool {
	ids := []string{d.child("error").text("code")}
	for _, message := range d.messages() {
		ids = append(ids, message.text("MessageId"))
	}
	return slices.ContainsFunc(ids, func(id string) bool {
		return slices.Contains(names, id[strings.LastIndexByte(id, '.')+1:])
	})
}

// explanation is the BMC's own account of a failure.
func (d document) explanation() string {
	var parts []string
	for _, message := range d.messages() {
		if text := message.text("Message"); text != "" {
			parts = append(parts, text)
		} else if id := message.text("MessageId"); id != "" {
			parts = append(parts, id)
		}
	}
	if len(parts) == 0 {
		return d.child("error").text("message")
	}
	return strings.Join(parts, " ")
}
