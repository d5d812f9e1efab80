package released

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
)

// Every format is in its first version. A later release is played by one that is far ahead.
const known, later = 1, 9

// format is how a later release would have written one kind of file, with sound checksums, and what must come of it.
type format struct {
	name, constant string
	files          string // the first specimen that has such a file is used
	advance        func(t *testing.T, f files, names []string)
	refused        func(s *site, names []string)
}

var formats = []format{
	{"identity's slots", "disk.slotVersion", "/n0/identity", each(inSlots(laterSlot)), refusedAtStart},
	{"vote's slots", "disk.slotVersion", "/n0/vote", each(inSlots(laterSlot)), refusedAtStart},
	{"mark's slots", "disk.slotVersion", "/n0/*/mark", each(inSlots(laterSlot)), refusedAtStart},
	{"identity", "replica.storeVersion", "/n0/identity", each(inSlots(laterJSON)), refusedAtStart},
	{"contacts", "node.contactsVersion", "/n0/contacts", each(inSlots(laterJSON)), refusedAtStart},
	{"mark", "commitlog.formatVersion", "/n0/*/mark", each(inSlots(func(slot []byte) { laterWord(slot[20:]) })), refusedAtStart},
	{"segment", "commitlog.formatVersion", "/n0/*/*.seg", last(laterSegment), refusedAtStart},
	{"placement", "commitlog.formatVersion", "/n0/log-placement", each(summed(laterWord)), refusedAtStart},
	{"index", "state.formatVersion", "/n0/state/STAMP", each(summed(laterJSON)), refusedAtStart},
	{"checkpoint", "state.formatVersion", "/n0/checkpoints/*/CONTENTS", last(summed(laterJSON)), refusedAtStart},
	{"entry", "state.payloadVersion", "/n0/commitlog/mark", appended(commitlog.TypeRecords, payload(byte(state.KindAudit), later)), refusedInReplay},
	{"record", "state.payloadVersion", "/n0/commitlog/mark", appended(commitlog.TypeRecords, payload(255, known)), refusedInReplay},
	{"members", "replica.membershipVersion", "/n0/commitlog/mark", appended(commitlog.TypeRecords+1, laterMembers()), refusedInReplay},
	{"cold object", "object.formatVersion", "/n0/cold/*/*.vo", each(laterObject), refusedInLayer(state.Cold)},
	{"tier's object", "object.formatVersion", "/tier/*/objects/*.vo", each(laterObject), refusedInLayer(state.Tier)},
	{"manifest", "tier.manifestVersion", "/tier/*/manifests/*.manifest", each(laterManifest), refusedByRestore},
	{"audit log", "audit.formatVersion", "/n0/audit/changes-*", each(replacing(`"v":%d`)), skippedByAudit},
	{"Iceberg table", "archive.formatVersion", "/lake/orders/metadata/*.metadata.json", each(replacing(`"varve.mark.version":"%d"`)), refusedByArchive("orders", "")},
	{"Delta table", "archive.formatVersion", "/lake/*/clicks/_delta_log/*.json", each(replacing(`"varve.mark.version":"%d"`)), refusedByArchive("clicks", "")},
	{"table's note", "archive.noteVersion", "/lake/*/clicks", nil, refusedByArchive("clicks", "table/clicks")},
	{"logged commit", "archive.noteVersion", "/lake/*/orders/_delta_log", nil, refusedByArchive("orders", "commit/orders")},
	{"accepted loss", "reconcile.acceptedVersion", "/lake/*/clicks", nil, refusedByArchive("clicks", "accepted/ID.0")},
}

var le = binary.LittleEndian

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func each(edit func([]byte)) func(*testing.T, files, []string) {
	return func(t *testing.T, f files, names []string) {
		changed := false
		for _, name := range names {
			old := f[name]
			f[name] = slices.Clone(old)
			edit(f[name])
			changed = changed || !bytes.Equal(old, f[name])
		}
		if !changed {
			t.Fatalf("version %d was not found in %v", known, names)
		}
	}
}

func last(edit func([]byte)) func(*testing.T, files, []string) {
	return func(t *testing.T, f files, names []string) { each(edit)(t, f, names[len(names)-1:]) }
}

func replacing(field string) func([]byte) {
	return func(data []byte) {
		copy(data, bytes.ReplaceAll(data, fmt.Appendf(nil, field, known), fmt.Appendf(nil, field, later)))
	}
}

func laterJSON(data []byte) { replacing(`"version":%d`)(data) }
func laterWord(data []byte) { le.PutUint32(data, later) }
func laterSlot(slot []byte) { le.PutUint16(slot[8:], later) }

func inSlots(edit func(slot []byte)) func([]byte) {
	return func(data []byte) {
		for slot := range slices.Chunk(data, 4096) {
			edit(slot)
			le.PutUint32(slot[4:], checksum(slot[8:20+le.Uint16(slot[10:])]))
		}
	}
}

// summed is for a file that ends with its checksum.
func summed(edit func([]byte)) func([]byte) {
	return func(data []byte) {
		edit(data)
		le.PutUint32(data[len(data)-4:], checksum(data[:len(data)-4]))
	}
}

func laterSegment(data []byte) {
	laterWord(data[12:])
	le.PutUint32(data[8:], checksum(data[12:4096]))
}

func laterObject(data []byte) { summed(laterWord)(data[len(data)-16 : len(data)-8]) }

func laterManifest(data []byte) {
	laterJSON(data)
	text, sum, _ := bytes.Cut(data, []byte("\n"))
	copy(sum, fmt.Sprintf("%08x", checksum(text)))
}

// payload has one record, without fields.
func payload(kind, version byte) []byte {
	return append(le.AppendUint32(le.AppendUint32([]byte{kind}, 1), checksum([]byte{kind})), version)
}

func laterMembers() []byte {
	data, _ := proto.Marshal(&raftpb.ConfChange{Type: raftpb.ConfChangeUpdateNode.Enum(), Context: fmt.Appendf(nil, `{"version":%d}`, later)})
	return data
}

// appended commits an entry that the index has not applied, as a crash of the later release would leave it.
func appended(kind uint8, payload []byte) func(*testing.T, files, []string) {
	return func(t *testing.T, f files, names []string) {
		d := f.onDisk(t)
		identity, err := replica.ReadIdentity(d, "/n0")
		ok(t, err)
		log, _, err := commitlog.Open(d, path.Dir(names[0]), commitlog.Options{SegmentBytes: 1 << 20, Salt: identity.Node})
		ok(t, err)
		end := log.End()
		ok(t, log.Append([]commitlog.Entry{{Index: end.Index + 1, Term: end.Term, Type: kind, Payload: payload}}))
		ok(t, errOf(log.Sync()))
		ok(t, log.Mark())
		ok(t, log.Close())
		vote, record, err := disk.OpenSlotFile(d, "/n0/vote")
		ok(t, err)
		ok(t, vote.Write(le.AppendUint64(record[:16:16], end.Index+1)))
		ok(t, vote.Close())
		for name, data := range filesOn(t, d, "/n0") {
			f[name] = data
		}
	}
}
