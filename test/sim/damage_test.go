//go:build !race

package sim

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/replica"
)

// harm marks a machine that may have lost something. Unless the harm is scattered, only a minority of the voters has any.
type harm struct {
	node       uint64 // its id then; under another it has been filled again
	repairable bool   // only its segments were hit, so it is sound once they read
	scattered  bool   // and only in entries of which every other copy is whole
}

func (m *machine) noteHarm(repairable bool) {
	m.harm = &harm{node: m.identityOnDisk().Node, repairable: repairable && (m.harm == nil || m.harm.repairable)}
}

func (s *simulation) mayHarm(m *machine) bool {
	o := s.operator
	return o.steady != nil && !o.changing && s.tolerable(*o.steady, m)
}

// tolerable reports whether the voters that are harmed, with one more machine, are a minority.
func (s *simulation) tolerable(members replica.Membership, also *machine) bool {
	harmed := 0
	for _, member := range members.Members {
		if m := s.machineOf(member); member.Votes && (m == also || m.harm != nil) {
			harmed++
		}
	}
	return harmed <= (members.Voters()-1)/2
}

// reviewHarm notes that a machine which is in sync with the leader has become sound again.
func (p *process) reviewHarm() {
	switch h := p.harm; {
	case h == nil:
	case h.node != p.identity.Node:
		p.harm = nil
	case h.repairable && p.checkLog(0) == nil:
		p.count("repairs", p)
		p.harm = nil
	}
}

func (p *process) checkLog(from commitlog.Pos) error {
	log := p.store.Log()
	for at := max(from, log.Start().Pos); at < log.End().Pos; {
		faults, next, err := log.Verify(at, log.End().Pos)
		if at = next; err != nil {
			return err
		} else if len(faults) > 0 {
			return fmt.Errorf("%+v", *faults[0])
		}
	}
	return nil
}

func (s *simulation) damage() {
	m := s.victim()
	if m.stopping || m.identityOnDisk().Stage != replica.Whole {
		return
	}
	switch n := s.random.IntN(10); {
	case n < 3:
		m.damageIndex()
	case !s.mayHarm(m) || m.harm != nil: // two blows could hide each other
	case n < 7:
		m.damageSegment()
	case n < 8:
		m.removeSegment()
	default:
		m.damageSlotFile()
	}
}

// damageIndex flips a bit in state/ or in a checkpoint. A node outlives one such flip with no help.
func (m *machine) damageIndex() {
	files := m.filesIn(root + pick(m.world, "/state", "/checkpoints"))
	if len(files) == 0 || m.indexDamage && !m.mayHarm(m) {
		return
	}
	if m.indexDamage {
		m.noteHarm(false)
	}
	m.indexDamage = true
	name := pick(m.world, files...)
	span := m.size(name)
	if path.Base(name) == "CONTENTS" { // its length is not the seed's to decide: it has checksums of Pebble's files, in decimal
		span = min(span, 128)
	}
	m.flip(name, m.random.Int64N(span))
	m.count("damaged index files", name)
	m.maybeRestart()
}

// damageSegment flips a bit before the mark. Beyond it, damage cannot be told from a torn tail.
func (m *machine) damageSegment() {
	segments := m.markedSegments()
	if len(segments) == 0 {
		return
	}
	s := segments[len(segments)-1-m.random.IntN(pick(m.world, 1, len(segments)))]
	offset := commitlog.SegmentHeaderBytes + m.random.Int64N(s.bytes)
	if m.chance(0.1) {
		offset = m.random.Int64N(commitlog.SegmentHeaderBytes)
	}
	m.noteHarm(true)
	m.flip(s.name, offset)
	m.count("damaged segments", m)
	if m.maybeRestart(); m.chance(0.3) {
		m.trap = &trap{how: powerLost, inRepair: true, operations: m.random.IntN(3)}
	}
}

// scatterDamage hits any or all members, each in entries of its own. No log need be whole, but every entry is somewhere.
func (s *simulation) scatterDamage() {
	leader := s.leader()
	if leader == nil || s.operator.steady == nil || s.operator.changing || s.config.Retention < 2*time.Hour || s.layers != nil || len(leader.status.Members) < 2 {
		return
	}
	var members []*process
	first, last, marked := uint64(0), leader.status.Applied, leader.marked
	for _, member := range leader.status.Members {
		p := s.machineOf(member).process
		if !slices.Contains(s.running(), p) || p.identity.Node != member.ID || p.harm != nil && !p.harm.scattered || p.indexDamage {
			return
		}
		members = append(members, p)
		first, last, marked = max(first, p.store.Log().Start().Index+1), min(last, p.status.Applied), min(marked, p.marked)
	}
	for _, p := range members {
		if first > last || s.chance(0.25) {
			continue
		}
		index := last - s.random.Uint64N(min(last-first+1, pick[uint64](s.world, 20, 1000)))
		_ = p.store.Log().Scan(index, func(e commitlog.Entry) bool { // it fails at earlier damage
			// The last entry is spared: without its header the log has lost its end, which no repair mends.
			if hit := p.book.damaged; e.End() < marked && !hit[index-1] && !hit[index] && !hit[index+1] {
				hit[index], p.harm = true, &harm{p.identity.Node, true, true}
				p.flipAt(e.Pos + commitlog.Pos(s.random.Int64N(int64(e.End()-e.Pos))))
				p.count("damaged entries on many nodes", p)
			}
			return false
		})
	}
	if s.chance(0.5) {
		s.crashAll()
	}
}

func (p *process) flipAt(pos commitlog.Pos) {
	for _, s := range p.store.Log().Segments() {
		if s.Base <= pos && pos < s.End {
			p.flip(root+"/commitlog/"+s.Name, commitlog.SegmentHeaderBytes+int64(pos-s.Base))
		}
	}
}

func (m *machine) removeSegment() {
	if segments := m.markedSegments(); len(segments) > 0 {
		m.noteHarm(false)
		m.crash(killed, m.aWhile())
		m.must(errors.Join(m.disk.Remove(pick(m.world, segments...).name), m.disk.SyncDir(root+"/commitlog")))
		m.count("missing segments", m)
	}
}

// damageSlotFile spoils one or both copies of the vote or the mark.
func (m *machine) damageSlotFile() {
	const slotBytes = 4096
	name := root + pick(m.world, "/"+replica.VoteFile, "/commitlog/mark")
	if m.size(name) == 0 {
		return
	}
	m.noteHarm(false)
	m.crash(killed, m.aWhile())
	for _, slot := range pick(m.world, []int64{0}, []int64{1}, []int64{0, 1}) {
		m.flip(name, slot*slotBytes+m.random.Int64N(44))
	}
	m.count("damaged votes and marks", name)
}

func (m *machine) maybeRestart() {
	if m.chance(0.5) {
		m.crash(pick(m.world, killed, powerLost), m.between(0, second))
	}
}

type segment struct {
	name  string
	bytes int64 // of entries before the mark
}

func (m *machine) markedSegments() (segments []segment) {
	end := int64(m.marked)
	for _, name := range slices.Backward(m.filesIn(root + "/commitlog")) {
		if base, err := strconv.ParseInt(strings.TrimSuffix(path.Base(name), ".seg"), 10, 64); err == nil && base < end {
			if bytes := min(end-base, m.size(name)-commitlog.SegmentHeaderBytes); bytes > 0 {
				segments = slices.Insert(segments, 0, segment{name, bytes})
			}
			end = base
		}
	}
	return segments
}

// filesIn returns the files in a tree that are not empty.
func (m *machine) filesIn(dir string) (files []string) {
	names, _ := m.disk.List(dir) // a file has none
	for _, name := range names {
		if name = path.Join(dir, name); m.size(name) > 0 {
			files = append(files, name)
		} else {
			files = append(files, m.filesIn(name)...)
		}
	}
	return files
}

func (m *machine) size(name string) int64 {
	info, err := m.disk.Stat(name)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (m *machine) flip(name string, offset int64) {
	m.note("%v: a bit flips in %s at %d", m, name, offset)
	m.must(m.disk.FlipBit(name, offset, m.random.IntN(8)))
}
