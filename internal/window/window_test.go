package window_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/nodepower/nodepower/internal/window"
	"github.com/nodepower/nodepower/inventory"
)

const h = time.Hour

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loc
}

func format(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(layout)
}

const layout = "2006-01-02 15:04 -07"

func TestOpenAndNext(t *testing.T) {
	berlin := func(start, end time.Duration, days ...time.Weekday) window.Window {
		return window.Window(inventory.Window{Days: days, Start: start, End: end, Location: zone(t, "Europe/Berlin")})
	}
	nightly := berlin(22*h, 4*h, time.Monday, time.Friday)
	weekend := berlin(0, 24*h, time.Saturday, time.Sunday)
	// 2026-06-01 is a Monday. Berlin skips 02:00 to 03:00 on 03-29, and repeats it on 10-25.
	for _, c := range []struct {
		name              string
		w                 window.Window
		now, closes, next string
	}{
		{"before it opens", nightly, "2026-06-01 21:59 +02", "", "2026-06-01 22:00 +02"},
		{"as it opens", nightly, "2026-06-01 22:00 +02", "2026-06-02 04:00 +02", "2026-06-05 22:00 +02"},
		{"past midnight, on a day not listed", nightly, "2026-06-02 03:59 +02", "2026-06-02 04:00 +02", "2026-06-05 22:00 +02"},
		{"as it closes", nightly, "2026-06-02 04:00 +02", "", "2026-06-05 22:00 +02"},
		{"the morning of a listed day", nightly, "2026-06-01 03:00 +02", "", "2026-06-01 22:00 +02"},
		{"asked from another zone", nightly, "2026-06-02 06:00 +09", "2026-06-02 04:00 +02", "2026-06-05 22:00 +02"},
		{"days that touch", weekend, "2026-06-06 12:00 +02", "2026-06-08 00:00 +02", "2026-06-13 00:00 +02"},
		{"an end of 00:00", berlin(22*h, 0, time.Monday), "2026-06-01 23:00 +02", "2026-06-02 00:00 +02", "2026-06-08 22:00 +02"},
		{"a short day", weekend, "2026-03-29 12:00 +02", "2026-03-30 00:00 +02", "2026-04-04 00:00 +02"},
		{"a long day", weekend, "2026-10-25 23:30 +01", "2026-10-26 00:00 +01", "2026-10-31 00:00 +01"},
		{"a skipped start", berlin(5*h/2, 5*h, time.Sunday), "2026-03-29 01:00 +01", "", "2026-03-29 03:00 +02"},
		{"a skipped end", berlin(h, 5*h/2, time.Sunday), "2026-03-29 01:30 +01", "2026-03-29 03:00 +02", "2026-04-05 01:00 +02"},
		{"skipped whole", berlin(2*h, 3*h, time.Sunday), "2026-03-29 01:00 +01", "", "2026-04-05 02:00 +02"},
		{"a repeated start", berlin(5*h/2, 5*h, time.Sunday), "2026-10-25 02:10 +01", "2026-10-25 05:00 +01", "2026-11-01 02:30 +01"},
		{"a repeated end", berlin(h, 5*h/2, time.Sunday), "2026-10-25 02:10 +01", "", "2026-11-01 01:00 +01"},
		{"the end of a far leap year", nightly, "2040-12-31 23:00 +01", "2041-01-01 04:00 +01", "2041-01-04 22:00 +01"},
		{"no zone", window.Window{Days: nightly.Days, End: h}, "2026-06-01 00:30 +00", "2026-06-01 01:00 +00", "2026-06-05 00:00 +00"},
		{"no days", berlin(0, 24*h), "2026-06-01 12:00 +02", "", ""},
		{"no length", berlin(h, h, time.Monday), "2026-06-01 01:00 +02", "", ""},
		{"always open", berlin(0, 24*h, 0, 1, 2, 3, 4, 5, 6), "2026-06-01 12:00 +02", "2027-06-03 00:00 +02", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			now, err := time.Parse(layout, c.now)
			if err != nil {
				t.Fatal(err)
			}
			if closes, open := c.w.Open(now); format(closes) != c.closes || open != (c.closes != "") {
				t.Errorf("Open = %q, %v; want %q", format(closes), open, c.closes)
			}
			if next := format(c.w.Next(now)); next != c.next {
				t.Errorf("Next = %q, want %q", next, c.next)
			}
		})
	}
}

// The model watches a wall clock tick through a change of offset, and goes by
// the latest time that it has shown.
func TestAgreesWithAWatchedClock(t *testing.T) {
	const step, ticks = 15 * time.Minute, 20 * 24 * 4
	random := rand.New(rand.NewPCG(1, 2))
	zones := []string{"Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Chatham"}
	for range 300 {
		w := window.Window{Location: zone(t, zones[random.IntN(len(zones))])}
		quarters := []int{16, 96}[random.IntN(2)] // clocks change in the small hours
		w.Start, w.End = time.Duration(random.IntN(quarters))*step, time.Duration(1+random.IntN(quarters))*step
		if random.IntN(8) == 0 {
			w.Start, w.End = 0, 24*h
		}
		if w.Start == w.End {
			continue
		}
		for _, d := range random.Perm(7)[:1+random.IntN(6)] {
			w.Days = append(w.Days, time.Weekday(d))
		}
		_, change := time.Date(2024, 1, 1+random.IntN(600), 0, 0, 0, 0, w.Location).ZoneBounds()
		at := func(i int) time.Time { return change.Add(-48*h + time.Duration(i)*step) }

		var latest time.Time
		model := make([]bool, ticks)
		for i := range model {
			_, offset := at(i).Zone()
			if wall := at(i).UTC().Add(time.Duration(offset) * time.Second); wall.After(latest) {
				latest = wall
			}
			clock := latest.Sub(latest.Truncate(24 * h))
			today, yesterday := slices.Contains(w.Days, latest.Weekday()), slices.Contains(w.Days, (latest.Weekday()+6)%7)
			if w.Start < w.End {
				model[i] = today && clock >= w.Start && clock < w.End
			} else {
				model[i] = today && clock >= w.Start || yesterday && clock < w.End
			}
		}
		for i := range 4 * 24 * 4 {
			shut := i + slices.Index(model[i:], false)
			closes, open := w.Open(at(i))
			if open != model[i] || open && !closes.Equal(at(shut)) {
				t.Fatalf("%+v at %v: Open = %v, %v; want %v, %v", w, at(i), closes, open, at(shut), model[i])
			}
			if got, want := w.Next(at(i)), at(shut+slices.Index(model[shut:], true)); !got.Equal(want) {
				t.Fatalf("%+v at %v: Next = %v, want %v", w, at(i), got, want)
			}
		}
	}
}
