package commitlog

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

const markPath = testDir + "/" + markName

func wantClean(t testing.TB, recovery Recovery) {
	t.Helper()
	if !reflect.DeepEqual(recovery, Recovery{}) {
		t.Fatalf("recovery reported %+v", recovery)
	}
}

// killedLog returns a disk with 54 synced entries in five segments, the first marked of them marked.
func killedLog(t *testing.T, marked int) *simdisk.Disk {
	l, d := newLog(t)
	fill(t, l, marked)
	check(t, l.Mark())
	fill(t, l, 54-marked)
	return d.AfterKill()
}

type span struct{ from, to Pos }

func spans(damage []*DamageError) (out []span) {
	for _, d := range damage {
		out = append(out, span{d.From, d.To})
	}
	return out
}

func TestDamageIsNamedByRangeAndNeverCut(t *testing.T) {
	flipAt := func(pos Pos) func(*testing.T, disk.FS) { return func(t *testing.T, d disk.FS) { flip(t, d, pos) } }
	remove := func(bases ...Pos) func(*testing.T, disk.FS) {
		return func(t *testing.T, d disk.FS) {
			for _, base := range bases {
				check(t, d.Remove(segmentPath(base)))
			}
		}
	}
	edit := func(base Pos, change func([]byte) []byte) func(*testing.T, disk.FS) {
		return func(t *testing.T, d disk.FS) { editFile(t, d, segmentPath(base), change) }
	}
	wipe := func(n int) func([]byte) []byte { return func(b []byte) []byte { clear(b[:n]); return b } }
	for _, c := range []struct {
		name               string
		marked             int
		harm               func(*testing.T, disk.FS)
		atOpen, inScan     []span
		intact, badPayload int
	}{
		{"payload that a later header vouches for", 49, flipAt(51500), []span{{51000, 52000}}, nil, 53, 1},
		{"header that a later header vouches for", 49, flipAt(51010), []span{{51000, 52000}}, []span{{51000, 52000}}, 53, 0},
		{"last payload, marked", 54, flipAt(53500), []span{{53000, 54000}}, nil, 53, 1},
		{"payload before the mark", 54, flipAt(3500), nil, nil, 53, 1},
		{"header before the mark", 54, flipAt(3010), nil, []span{{3000, 4000}}, 53, 0},
		{"last header of an older segment", 5, flipAt(23010), []span{{23000, 24000}}, []span{{23000, 24000}}, 53, 0},
		{"first segment missing", 54, remove(0), []span{{0, 12000}}, []span{{0, 12000}}, 42, 0},
		{"two segments missing", 54, remove(12000, 24000), []span{{12000, 36000}}, []span{{12000, 36000}}, 30, 0},
		{"the marked segment missing", 15, remove(12000), []span{{12000, 24000}}, []span{{12000, 24000}}, 42, 0},
		{"short segment", 54, edit(12000, func(b []byte) []byte { return b[:SegmentHeaderBytes+2500] }),
			[]span{{14500, 24000}}, []span{{14000, 24000}}, 44, 0},
		{"segment header", 54, edit(12000, wipe(100)), []span{{12000, 12000}}, nil, 54, 0},
		{"newest segment's header", 54, edit(48000, wipe(100)), []span{{48000, 48000}}, nil, 54, 0},
		{"segment header and first entries", 54, edit(12000, wipe(SegmentHeaderBytes+1500)),
			[]span{{12000, 14000}}, []span{{12000, 14000}}, 52, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := killedLog(t, c.marked)
			c.harm(t, d)
			l, recovery := openLog(t, d, testDir, testOptions)
			if got := spans(recovery.Damage); !slices.Equal(got, c.atOpen) || recovery.CutTo != 0 || l.End().Index != 54 {
				t.Fatalf("damage %v, want %v; cut to %d; end %+v", got, c.atOpen, recovery.CutTo, l.End())
			}
			entries, damage := readAll(t, l)
			intact := 0
			for _, e := range entries {
				if !e.Damaged && bytes.Equal(e.Payload, entryOf(e.Index, 1, payloadBytes).Payload) {
					intact++
					// Seeking must find its way round the damage too.
					check(t, l.Scan(e.Index, func(Entry) bool { return false }))
				}
			}
			if got := spans(damage); !slices.Equal(got, c.inScan) || intact != c.intact || len(entries)-intact != c.badPayload {
				t.Fatalf("scan found damage %v, want %v; %d entries, %d intact", got, c.inScan, len(entries), intact)
			}

			fill(t, l, 10)
			check(t, l.Close())
			l, _ = openLog(t, d.AfterPowerLoss(), testDir, testOptions)
			if after, _ := readAll(t, l); len(after) != len(entries)+10 {
				t.Fatalf("%d entries after appending 10 to %d", len(after), len(entries))
			}
		})
	}
}

func TestALogThatEndsBeforeItsMarkIsRefusedUntouched(t *testing.T) {
	newest := segmentPath(48000)
	for name, c := range map[string]struct {
		harm func([]byte) []byte
		from Pos
	}{
		"zeroed tail":  {func(b []byte) []byte { clear(b[SegmentHeaderBytes+2000:]); return b }, 50000},
		"short file":   {func(b []byte) []byte { return b[:SegmentHeaderBytes+5500] }, 53000},
		"emptied file": {func([]byte) []byte { return nil }, 48000},
		"last header":  {func(b []byte) []byte { b[SegmentHeaderBytes+5010]++; return b }, 53000},
	} {
		t.Run(name, func(t *testing.T) {
			d := killedLog(t, 54)
			editFile(t, d, newest, c.harm)
			forbidChanges(t, d)
			_, _, err := Open(d, testDir, testOptions)
			var damage *DamageError
			if !errors.As(err, &damage) || !errors.Is(err, ErrCorrupt) || damage.From != c.from || damage.To != 54000 {
				t.Fatalf("got %v, want damage from %d to 54000", err, c.from)
			}
		})
	}
}

func TestATornTailIsCutOnceAndReported(t *testing.T) {
	l, d := newLog(t)
	fill(t, l, 3)
	check(t, l.Append([]Entry{entryOf(4, 1, payloadBytes), entryOf(5, 1, payloadBytes)}))
	d = d.AfterKill()
	flip(t, d, posOf(4)+500)

	forbidChanges(t, d)
	view, planned, err := OpenReadOnly(d, testDir, testOptions)
	check(t, err)
	wantError(t, view.Append([]Entry{entryOf(4, 1, 1)}), ErrReadOnly)
	check(t, view.Close())
	d.SetHook(nil)

	var logged strings.Builder
	opts := testOptions
	opts.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	l, recovery := openLog(t, d, testDir, opts)
	want := Recovery{CutFrom: 3000, CutTo: 5000}
	if !reflect.DeepEqual(recovery, want) || !reflect.DeepEqual(planned, want) || l.End() != view.End() || l.End().Index != 3 {
		t.Fatalf("planned %+v, did %+v, ended at %+v", planned, recovery, l.End())
	}
	if !strings.Contains(logged.String(), "torn tail") || !strings.Contains(logged.String(), "from=3000 to=5000") {
		t.Fatalf("logged %q", logged.String())
	}
	_, recovery = openLog(t, d.AfterPowerLoss(), testDir, testOptions)
	wantClean(t, recovery)
}

func TestAHalfMadeNewestSegmentIsRemoved(t *testing.T) {
	for _, size := range []int{0, 100, 16 << 10} {
		d := killedLog(t, 54)
		check(t, disk.WriteFileAtomic(d, segmentPath(54000), make([]byte, size)))
		l, recovery := openLog(t, d, testDir, testOptions)
		if want := (Recovery{RemovedSegments: []string{segmentName(54000)}}); !reflect.DeepEqual(recovery, want) || l.End().Index != 54 {
			t.Fatalf("%d bytes: %+v, end %+v", size, recovery, l.End())
		}
		_, err := d.Stat(segmentPath(54000))
		wantError(t, err, fs.ErrNotExist)
	}
}

func TestALostMarkIsRebuilt(t *testing.T) {
	for name, harm := range map[string]func(*simdisk.Disk) error{
		"missing": func(d *simdisk.Disk) error { return d.Remove(markPath) },
		"damaged": func(d *simdisk.Disk) error { return disk.WriteFileAtomic(d, markPath, []byte("noise")) },
	} {
		d := killedLog(t, 54)
		check(t, harm(d))
		l, recovery := openLog(t, d, testDir, testOptions)
		if !reflect.DeepEqual(recovery, Recovery{MarkLost: true}) || l.End().Index != 54 {
			t.Fatalf("%s: %+v, end %+v", name, recovery, l.End())
		}
		_, recovery = openLog(t, d.AfterPowerLoss(), testDir, testOptions)
		wantClean(t, recovery)
	}
}

func TestDamageToOneSlotOfTheMarkDoesNotRepeatATruncation(t *testing.T) {
	for _, slot := range []int{0, 4096} {
		l, d := newLog(t)
		fill(t, l, 5)
		check(t, l.Append([]Entry{entryOf(3, 1, payloadBytes)}))
		fill(t, l, 4)
		d = d.AfterKill()
		editFile(t, d, markPath, func(b []byte) []byte { b[slot+30]++; return b })
		if l, _ = openLog(t, d, testDir, testOptions); l.End().Index != 7 {
			t.Fatalf("the log ends at %+v, want entry 7", l.End())
		}
	}
}

func TestOtherLogsAreRefusedUntouched(t *testing.T) {
	t.Run("newer version", func(t *testing.T) {
		d := killedLog(t, 54)
		editFile(t, d, segmentPath(12000), func(b []byte) []byte {
			le.PutUint32(b[12:], formatVersion+1)
			le.PutUint32(b[8:], crc32.Checksum(b[12:SegmentHeaderBytes], castagnoli))
			return b
		})
		forbidChanges(t, d)
		_, _, err := Open(d, testDir, testOptions)
		wantError(t, err, ErrVersion)
	})
	t.Run("another node's", func(t *testing.T) {
		d := killedLog(t, 54)
		forbidChanges(t, d)
		_, _, err := Open(d, testDir, Options{Salt: 7})
		wantError(t, err, ErrForeign)
	})
	t.Run("RocketMQ's", func(t *testing.T) {
		d := simdisk.New(1)
		check(t, d.MkdirAll(testDir))
		check(t, disk.WriteFileAtomic(d, testDir+"/00000000000000000000", []byte("x")))
		err := Create(d, testDir, testOptions)
		if !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), "RocketMQ") {
			t.Fatalf("got %v", err)
		}
	})
	t.Run("one with entries, by Create", func(t *testing.T) {
		l, d := newLog(t)
		fill(t, l, 1)
		wantError(t, Create(d.AfterKill(), testDir, testOptions), fs.ErrExist)
	})
	t.Run("none at all", func(t *testing.T) {
		_, _, err := Open(simdisk.New(1), testDir, testOptions)
		wantError(t, err, fs.ErrNotExist)
	})
}
