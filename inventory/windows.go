package inventory

import (
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container image may have no zone files.

	"github.com/nodepower/nodepower/internal/suggest"
)

var (
	windowKeys = []string{"days", "start", "end", "timezone"}
	// dayNames are in time.Weekday's order.
	dayNames = []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}
)

const endOfDay = 24 * time.Hour

func (l *loader) windows(section field) {
	l.inventory.Windows = map[string]Window{}
	for _, entry := range l.named(section) {
		owner := entry.as("window")
		keys := l.object(owner, windowKeys)
		l.require(owner, keys, "start", "end", "timezone")
		start, hasStart := l.clock(keys.get("start"))
		end, hasEnd := l.clock(keys.get("end"))
		switch {
		case start == endOfDay:
			l.errorf(keys.get("start").line, `a window cannot start at 24:00; write "00:00" and the next day`)
		case hasStart && hasEnd && start == end:
			l.errorf(keys.get("end").line, `%s is empty, as it ends when it starts; a whole day is "00:00" to "24:00"`, owner.key)
		}
		l.inventory.Windows[entry.key] = Window{l.days(keys.get("days")), start, end, l.zone(keys.get("timezone"))}
	}
}

func (l *loader) clock(f field) (time.Duration, bool) {
	text, ok := l.text(f)
	if !ok {
		return 0, false
	}
	if text == "24:00" {
		return endOfDay, true
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		l.errorf(f.line, `%s must be a time on the 24-hour clock, such as "22:00", not %s`, f.key, quote(text))
		return 0, false
	}
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute, true
}

func (l *loader) days(f field) (days []time.Weekday) {
	if !f.given() {
		return []time.Weekday{time.Sunday, time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday, time.Saturday}
	}
	if isEmpty(f) {
		l.errorf(f.line, "the window is empty, as days lists none; leave days out for every day")
	}
	for _, item := range l.list(f) {
		text, ok := l.text(item)
		day := time.Weekday(slices.IndexFunc(dayNames, func(name string) bool {
			return strings.EqualFold(text, name) || strings.EqualFold(text, name[:3])
		}))
		switch {
		case ok && day < 0:
			l.errorf(item.line, "%s is not one of mon, tue, wed, thu, fri, sat, sun%s", quote(text), suggest.Hint(text, dayNames))
		case ok && !slices.Contains(days, day):
			days = append(days, day)
		}
	}
	return days
}

func (l *loader) zone(f field) *time.Location {
	name, ok := l.text(f)
	if !ok {
		return nil
	}
	// Local would make the window depend on the machine that runs the command.
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local || name == "localtime" {
		l.errorf(f.line, "unknown time zone %s; write its IANA name, such as Europe/Berlin, America/New_York or UTC", quote(name))
	}
	return zone
}
