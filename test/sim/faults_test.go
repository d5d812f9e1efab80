//go:build !race

package sim

import (
	"slices"
	"time"
)

// storm brings faults, which overlap, and then lets the group recover.
func (s *simulation) storm() {
	faults := []func(){
		s.partition, s.partition, s.isolate, s.isolate, s.foulNetwork, s.pause, s.stallDisk, s.jumpClock,
		s.crashOne, s.crashOne, s.crashAll, s.setTrap, s.setTrap, s.damage, s.damage, s.damage, s.scatterDamage, s.wipeOne, s.ambush,
		s.strand, s.oversleep, s.reshape, s.reshape, s.reshape, s.handOver, s.takeOver,
	}
	// Leaving some out lets the others come more often, and lets a seed get further than all together would.
	faults = slices.DeleteFunc(faults, func(func()) bool { return s.chance(0.3) })
	if s.layers != nil {
		faults = append(faults, s.failTier, s.failTier, s.damageCold, s.damageCold, s.trapMove, s.trapMove, s.trapMove)
		if s.config.Tier.URL == "" { // so only peers can fill a wiped node
			faults = append(faults, s.wipeOne, s.wipeOne, s.wipeOne, s.wipeOne)
		}
	}
	if s.archive != nil {
		faults = append(faults, s.failArchive, s.failArchive)
	}
	switch s.layout {
	case growing:
		s.after(s.between(0, 3*second), s.grow)
	case pair:
		faults = append(faults, s.takeOver, s.takeOver)
	}
	if s.chance(0.75) { // else the founding has faults too
		for s.operator.steady == nil && !s.over && s.now() < 5*second {
			s.sleep(100 * ms)
		}
	}
	gap := pick(s.world, second, 2*second, 3*second)
	for end := s.now() + s.between(8*second, 16*second); s.now() < end && !s.over; s.sleep(s.between(0, gap)) {
		s.after(0, pick(s.world, append(faults, s.foulNetwork)...))
	}
	s.recover()
}

func (s *simulation) aWhile() time.Duration {
	return s.between(0, pick(s.world, 300*ms, 2*second, 5*second))
}

// victim is the leader as often as not.
func (s *simulation) victim() *machine {
	if p := s.leader(); p != nil && s.chance(0.4) {
		return p.machine
	}
	return pick(s.world, s.inUse()...)
}

// partition cuts the group in two, or cuts links at random, each in one direction.
func (s *simulation) partition() {
	lasting, clean := s.aWhile(), s.chance(0.5)
	side := map[*machine]bool{}
	for _, m := range s.machines {
		side[m] = s.chance(0.5)
	}
	for _, from := range s.machines {
		for _, to := range s.machines {
			if clean && side[from] != side[to] || !clean && s.chance(0.3) {
				s.note("%v cannot reach %v for %v", from, to, lasting)
				s.cut(from, to, lasting)
			}
		}
	}
	s.counts["partitions"]++
}

func (s *simulation) isolate() {
	deaf := s.chance(0.8)
	s.victim().cutOff(deaf, !deaf || s.chance(0.8), s.aWhile())
}

func (m *machine) cutOff(deaf, mute bool, lasting time.Duration) {
	m.counts["partitions"]++
	m.note("%v: is deaf (%t) and mute (%t) for %v", m, deaf, mute, lasting)
	for _, other := range m.machines {
		if deaf {
			m.cut(other, m, lasting)
		}
		if mute {
			m.cut(m, other, lasting)
		}
	}
}

func (s *simulation) foulNetwork() {
	w := &s.weather
	w.foulUntil = s.now() + s.aWhile()
	w.loss, w.repeats, w.lateness = pick(s.world, 0, 0.05, 0.3), pick(s.world, 0, 0.1, 0.5), pick(s.world, 0, 0.1, 0.6)
	s.note("until %v the network loses %v, repeats %v and delays %v", w.foulUntil, w.loss, w.repeats, w.lateness)
}

func (s *simulation) pause() {
	m := s.victim()
	m.pausedUntil = s.now() + s.aWhile()
	s.count("pauses", m)
}

// oversleep pauses the leader until it has been replaced, and asks it for a position before it can have heard.
func (s *simulation) oversleep() {
	p, lasting := s.leader(), s.between(2*second, 4*second)
	if p == nil {
		return
	}
	p.pausedUntil = s.now() + lasting + second
	s.count("pauses", p)
	if s.sleep(lasting); p.ended || s.over {
		return
	}
	if s.leader() != nil && s.leader() != p {
		s.count("reads from a deposed leader", p)
	}
	if p.pausedUntil = 0; p.store != nil {
		p.readPosition()
	}
}

func (s *simulation) stallDisk() {
	m := s.victim()
	m.stalledUntil = s.now() + s.aWhile()*3/2
	s.count("stalled disks", m)
}

// jumpClock moves the time of day. A pause stops the ticks; this may also bring many at once.
func (s *simulation) jumpClock() {
	m, span := s.victim(), pick(s.world, second, 2*time.Minute, time.Hour)
	m.skew = s.between(-span, span)
	s.count("clock jumps", m)
	if p := m.process; p != nil && s.chance(0.5) {
		for range s.random.IntN(50) {
			p.soon(0, p.tick)
		}
	}
}

func (s *simulation) crashOne() {
	s.victim().crash(pick(s.world, killed, powerLost, powerLost, stopped), s.aWhile())
}

// strand keeps a node away for so long that, if retention is short, the others release what it needs.
func (s *simulation) strand() {
	if m, lasting := pick(s.world, s.inUse()...), s.between(5*second, 10*second); s.chance(0.5) {
		m.crash(powerLost, lasting)
	} else {
		m.cutOff(true, true, lasting)
	}
}

func (s *simulation) crashAll() {
	s.count("power losses on every node", "all")
	for _, m := range s.inUse() {
		m.crash(powerLost, s.between(0, second))
	}
}

func (s *simulation) setTrap() { s.victim().arm(pick(s.world, 5, 40)) }

func (s *simulation) wipeOne() {
	if m := s.victim(); s.mayHarm(m) {
		m.wipeAndTrip()
	}
}

func (m *machine) wipeAndTrip() {
	m.noteHarm(false)
	if m.wipe(); m.chance(0.4) {
		m.arm(60)
	}
}

// ambush lets the leader and one follower commit alone, and then takes the leader and the follower's disk. The
// rest must wait for the leader, because nobody else has those entries.
func (s *simulation) ambush() {
	leader := s.leader()
	if leader == nil || leader.status.Voters() < 3 {
		return
	}
	others := slices.DeleteFunc(s.inUse(), func(m *machine) bool { return m == leader.machine })
	follower, lag := pick(s.world, others...), s.between(100*ms, 600*ms)
	for _, m := range others {
		if m != follower && (leader.status.Voters() == 3 || s.chance(0.6)) {
			m.cutOff(true, true, lag)
		}
	}
	if s.sleep(lag); !s.calm && s.mayHarm(follower) {
		s.count("wipes of the only other copy", follower)
		leader.crash(powerLost, s.between(2*second, 5*second))
		follower.wipeAndTrip()
	}
}
