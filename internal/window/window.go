// Package window says when a weekly maintenance window is open.
//
// A window opens and closes when the wall clock first reaches or passes the
// given time. A time that daylight saving skips therefore means the moment of
// the jump, and a time that it repeats means the first of the two.
package window

import (
	"iter"
	"slices"
	"time"
)

// Window is a weekly time in which maintenance may start.
type Window struct {
	// Days are those on which the window opens.
	Days []time.Weekday
	// Start and End are times on the wall clock, as distances from 00:00. An End
	// before Start is on the next day.
	Start, End time.Duration
	// Location is UTC if nil.
	Location *time.Location
}

const (
	day = 24 * time.Hour
	// horizon is how many days ahead a search looks.
	horizon = 366
)

// Open reports whether the window is open, and if so when it closes, in the
// window's time zone. Days that touch count as one stretch. A window that is
// always open gives a time about a year ahead.
func (w Window) Open(now time.Time) (closes time.Time, open bool) {
	for from, to := range w.stretches(now) {
		if from.After(now) {
			break
		}
		if to.After(now) {
			return to, true
		}
	}
	return time.Time{}, false
}

// Next returns the first time after now at which the window opens, in the
// window's time zone: for an open window, that is after it has closed. The time
// is zero for a window that is always open, or never.
func (w Window) Next(now time.Time) time.Time {
	for from := range w.stretches(now) {
		if from.After(now) {
			return from
		}
	}
	return time.Time{}
}

// stretches yields the open times in order, from shortly before now.
func (w Window) stretches(now time.Time) iter.Seq2[time.Time, time.Time] {
	zone := w.Location
	if zone == nil {
		zone = time.UTC
	}
	end := w.End
	if end < w.Start {
		end += day
	}
	y, m, d := now.In(zone).Date()
	return func(yield func(from, to time.Time) bool) {
		var from, to time.Time
		for offset := -2; offset <= horizon; offset++ {
			date := time.Date(y, m, d+offset, 0, 0, 0, 0, time.UTC)
			if !slices.Contains(w.Days, date.Weekday()) {
				continue
			}
			opens, closes := reach(date.Add(w.Start), zone), reach(date.Add(end), zone)
			if !opens.Before(closes) {
				continue
			}
			if !opens.Equal(to) {
				if !to.IsZero() && !yield(from, to) {
					return
				}
				from = opens
			}
			to = closes
		}
		if !to.IsZero() {
			yield(from, to)
		}
	}
}

// reach returns the first moment at which the zone's clocks show wall, which is
// written as UTC, or later. time.Date leaves that choice open around a change.
func reach(wall time.Time, zone *time.Location) time.Time {
	at := wall.Add(-day).In(zone)
	for {
		_, offset := at.Zone()
		moment := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if moment.Before(at) {
			return at
		}
		_, change := at.ZoneBounds()
		if !change.After(at) || moment.Before(change) {
			return moment
		}
		at = change
	}
}
