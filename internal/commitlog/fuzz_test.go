package commitlog

import (
	"bytes"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/varvemq/varve/internal/disk"
)

// FuzzRecovery overwrites part of a file, and may cut the file short. Whatever
// then opens must serve only what was written, and must stay usable.
func FuzzRecovery(f *testing.F) {
	l, original := newLog(f)
	fill(f, l, 20)
	check(f, l.Mark())
	fill(f, l, 10)
	paths := []string{segmentPath(0), segmentPath(12000), segmentPath(24000), markPath}
	for file := range uint8(len(paths)) {
		for _, offset := range []uint16{0, 12, 4096, 4100, 5090, 9000} {
			f.Add(file, offset, []byte(entryMagic+"\xff\xff\xff\xff\xff"), false)
			f.Add(file, offset, make([]byte, 3000), true)
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, patch []byte, cut bool) {
		d := original.AfterKill()
		editFile(t, d, paths[int(file)%len(paths)], func(b []byte) []byte {
			at := int(offset) % len(b)
			if n := copy(b[at:], patch); cut {
				return b[:at+n]
			}
			return b
		})
		l, _, err := Open(d, testDir, testOptions)
		if err != nil {
			wantError(t, err, ErrCorrupt)
			return
		}
		defer func() { check(t, l.Close()) }()
		fill(t, l, 1)
		entries, _ := readAll(t, l)
		for _, e := range entries {
			if e.Pos != posOf(e.Index) || (!e.Damaged && !bytes.Equal(e.Payload, entryOf(e.Index, 1, payloadBytes).Payload)) {
				t.Fatalf("entry %d at %d is not what was written", e.Index, e.Pos)
			}
		}
		if last := entries[len(entries)-1]; last.Index != l.End().Index || last.Damaged || last.Index <= 20 {
			t.Fatalf("the last readable entry is %d in a log that ends at %+v", last.Index, l.End())
		}
	})
}

// FuzzHeaders changes an entry's header, a segment's or the mark, and gives it the right checksum. Each decoder must
// accept only what its encoder writes, and the log must be refused or be read to its end.
func FuzzHeaders(f *testing.F) {
	const entries, segments = 30, 3
	l, original := newLog(f)
	fill(f, l, 20)
	check(f, l.Mark())
	fill(f, l, entries-20)
	for _, which := range []uint8{0, 11, 19, 24, entries - 1, entries, entries + 1, entries + 2, entries + segments} {
		for at := uint8(0); at < markBytes; at += 4 {
			f.Add(which, at, []byte{0xFF, 1})
		}
	}
	f.Fuzz(func(t *testing.T, which, at uint8, patch []byte) {
		d := original.AfterKill()
		same := func(accepted bool, b []byte, encode func() []byte) {
			if accepted && !bytes.HasPrefix(b, encode()) {
				t.Fatalf("%x was accepted, but encodes as %x", b, encode())
			}
		}
		switch n := Pos(which) % (entries + segments + 1); {
		case n < entries:
			pos := n * entryBytes
			editFile(t, d, segmentPath(pos-pos%segmentSpan), func(file []byte) []byte {
				b := file[SegmentHeaderBytes+pos%segmentSpan:][:EntryHeaderBytes]
				_, seed := placeHash(testOptions.Salt, pos)
				copy(b[at%EntryHeaderBytes:], patch)
				le.PutUint32(b[44:], crc32.Update(seed, castagnoli, b[:44]))
				h, ok := decodeHeader(b, testOptions.Salt, pos)
				same(ok, b, func() []byte { again := make([]byte, len(b)); h.encode(again, testOptions.Salt); return again })
				return file
			})
		case n < entries+segments:
			editFile(t, d, segmentPath((n-entries)*segmentSpan), func(file []byte) []byte {
				const usedBytes = 32 + boundaryBytes
				copy(file[at%usedBytes:usedBytes], patch)
				le.PutUint32(file[8:], crc32.Checksum(file[12:SegmentHeaderBytes], castagnoli))
				h, err := decodeSegmentHeader(file)
				same(err == nil, file, h.encode)
				return file
			})
		default:
			file, b, err := disk.OpenSlotFile(d, markPath)
			check(t, err)
			copy(b[at%markBytes:], patch)
			check(t, errors.Join(file.Write(b), file.Close()))
			m, err := decodeMark(b)
			same(err == nil, b, m.encode)
		}
		l, _, err := Open(d, testDir, testOptions)
		if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrVersion) || errors.Is(err, ErrForeign) {
			return
		}
		check(t, err)
		defer func() { check(t, l.Close()) }()
		read, _ := readAll(t, l)
		for _, e := range read {
			if !e.Damaged && len(e.Payload) > 0 && !bytes.Equal(e.Payload, entryOf(uint64(e.Pos/entryBytes)+1, 1, payloadBytes).Payload) {
				t.Fatalf("the payload at %d is not what was written", e.Pos)
			}
		}
	})
}
