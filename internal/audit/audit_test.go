package audit

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, root string) *Log {
	l := Open(disk.OS(), root, "n0", 128<<10, slog.New(slog.NewTextHandler(t.Output(), nil)))
	t.Cleanup(l.Close)
	return l
}

func TestFloodsStayWithinBoundsAndPushOutNoChange(t *testing.T) {
	root := t.TempDir()
	l := open(t, root)
	for i := range 90 {
		l.Record(Event{Action: fmt.Sprint("change ", i), Outcome: Done, Detail: strings.Repeat("d", 800)})
	}
	kept := must(l.Read(Query{})).Events
	long := strings.Repeat("r", 1<<16)
	for range 1000 {
		l.Record(Event{Outcome: Refused, Reason: long, Target: long})
	}
	l.owed = l.owed.AddDate(0, 0, -1)
	l.Record(Event{Outcome: Refused})
	if got := must(l.Read(Query{Outcome: Done})).Events; len(got) != len(kept) || len(got) < 50 || len(got) == 90 || got[len(got)-1].Action != "change 89" {
		t.Errorf("%d changes are left of %d", len(got), len(kept))
	}
	skipped := 0
	for _, e := range must(l.Read(Query{Outcome: Refused})).Events {
		skipped += e.Skipped
	}
	var size int64
	for _, name := range must(filepath.Glob(root + "/audit/*")) {
		size += must(os.Stat(name)).Size()
	}
	if size > 128<<10 || skipped == 0 {
		t.Errorf("the files have %d bytes, and tell of %d skipped refusals", size, skipped)
	}
}

func TestNoTextForgesAnEventAndATornLineCostsOnlyItself(t *testing.T) {
	root := t.TempDir()
	l := open(t, root)
	l.Record(Event{User: "ann", Outcome: Failed, Detail: "unchecked", Target: "t\"}\n{\"v\":1,\"user\":\"root\"}\x1b[2J\u202e\xff"})
	l.Close()
	path := l.changes.path(1)
	if err := os.WriteFile(path, append(must(os.ReadFile(path)), "{\"v\":2}\n{\"v\":1,\"us"...), 0o600); err != nil {
		t.Fatal(err)
	}
	l = open(t, root)
	l.Record(Event{User: "bob", Action: "Delete", Outcome: Done})
	found := must(l.Read(Query{}))
	if e := found.Events; len(e) != 2 || found.Unreadable != 2 || e[0].User != "ann" || e[0].Detail != "" || strings.ContainsAny(e[0].Target, "\n\x1b\u202e") {
		t.Fatalf("got %+v", found)
	}
	last := found.Events[1]
	for _, q := range []Query{{User: "bob"}, {Search: "dELETE"}, {Max: 1}, {Outcome: Done}} {
		if got := must(l.Read(q)).Events; len(got) != 1 || got[0] != last {
			t.Errorf("%+v gave %+v", q, got)
		}
	}
	if early, late := must(l.Read(Query{Before: last.Time})).Events, must(l.Read(Query{Since: last.Time})).Events; len(early) != 1 || len(late) != 1 {
		t.Errorf("parted at a time: %+v and %+v", early, late)
	}
}

func TestEventThatCannotBeWrittenGoesToTheNodesLog(t *testing.T) {
	var log bytes.Buffer
	Open(disk.OS(), os.DevNull, "", 1<<20, slog.New(slog.NewTextHandler(&log, nil))).Record(Event{Action: "DeleteTopic", Outcome: Done})
	if !strings.Contains(log.String(), "DeleteTopic") {
		t.Errorf("the log has %q", &log)
	}
}

func TestDetailHidesSecrets(t *testing.T) {
	for body, want := range map[string]string{
		`{"users":[{"Password":"hunter2","n":12345678901234567890}],"topic":"u"}`: `{"Signature":"(hidden)","body.topic":"u","topic":"t","users":[{"Password":"(hidden)","n":12345678901234567890}]}`,
		"traceOn=true\nreplicaSecret=hunter2\n":                                   `{"Signature":"(hidden)","replicaSecret":"(hidden)","topic":"t","traceOn":"true"}`,
		`{"password":"hunter2"`:                                                   `{"Signature":"(hidden)","body":"(21 bytes)","topic":"t"}`,
		"hunter2=":                                                                `{"Signature":"(hidden)","body":"(8 bytes)","topic":"t"}`,
	} {
		if got := Describe(map[string]string{"topic": "t", "Signature": "hunter2"}, []byte(body)); got != want {
			t.Errorf("%s: got %s", body, got)
		}
	}
}

type unsyncable struct{ disk.File }

func (unsyncable) Sync() error { return os.ErrInvalid }

func TestAFailedSyncIsLogged(t *testing.T) {
	var logged bytes.Buffer
	s := series{logger: slog.New(slog.NewTextHandler(&logged, nil))}
	file := unsyncable{must(disk.OS().Create(filepath.Join(t.TempDir(), "events")))}
	s.file = file
	s.sync(file)
	s.close()
	s.sync(file) // it is closed, which is no new failure
	if got := strings.Count(logged.String(), "cannot sync"); got != 2 {
		t.Errorf("%d failures were logged, not 2: %s", got, &logged)
	}
}

func TestAnEventOutlivesAKillAtOnceAndAPowerCutAfterASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := simdisk.New(1)
		openOn := func(d *simdisk.Disk) *Log { return Open(d, "/store", "n0", 1<<20, slog.New(slog.DiscardHandler)) }
		count := func(d *simdisk.Disk) int { return len(must(openOn(d).Read(Query{Max: EventsMax})).Events) }
		l := openOn(d)
		defer l.Close()
		for recorded := 20; recorded <= 40; recorded += 20 {
			for range 20 { // later ones must not put the first one's sync off
				l.Record(Event{Outcome: Done, Detail: strings.Repeat("d", 1000)})
				time.Sleep(time.Second / 20)
			}
			if synctest.Wait(); count(d.AfterPowerLoss()) != recorded {
				t.Fatalf("a power cut leaves fewer than %d events", recorded)
			}
		}
		if l.Record(Event{Outcome: Refused}); count(d.AfterKill()) != 41 {
			t.Error("a kill loses the last event")
		}
	})
}
