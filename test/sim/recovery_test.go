//go:build !race

package sim

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/state"
)

const recoveryPatience = 90 * second

// recover ends the faults, and waits for the group to be whole, to take a send and to agree.
func (s *simulation) recover() {
	s.sleep(second) // for faults that take more than one step
	s.calm, s.weather = true, weather{}
	s.note("the faults stop")
	for _, m := range s.machines {
		m.trap, m.downUntil, m.pausedUntil, m.stalledUntil = nil, 0, 0, 0
		if s.history != nil { // a timer may have been set by the fastest clock
			m.skew = max(m.skew, time.Until(s.ledger.latestClock))
		}
	}
	var probe *send
	err := errors.New("no time has passed")
	for deadline := s.now() + recoveryPatience; err != nil && !s.over; s.sleep(100 * ms) {
		if s.now() > deadline {
			s.fail(stuck, "the group has not recovered: %v%s", err, s.describeNodes())
			return
		}
		var members []*process
		if members, err = s.wholeMembers(); err != nil {
			continue
		}
		if s.history != nil && !s.audited {
			if !s.drained {
				err = s.drainFeatures()
			} else {
				err = s.auditFeatures(members)
			}
			err = cmp.Or(err, errors.New("the members have not been compared"))
			continue
		}
		if leader := s.leader(); probe == nil || probe.answered && !probe.acknowledged || probe.acknowledged && leader.book.offsets[probe.slot] != probe {
			probe = leader.send()
			leader.settle()
		}
		if err = errors.New("no send is acknowledged"); probe.acknowledged {
			err = s.agree(members)
		}
	}
	if s.archive != nil {
		s.auditArchive()
	}
	if s.layers != nil && s.history == nil {
		s.expireEverything()
	}
	s.over = true
}

// wholeMembers returns every member's process, if each is ready and has the role that it should.
func (s *simulation) wholeMembers() (members []*process, err error) {
	leader := s.leader()
	if leader == nil {
		return nil, errors.New("there is no leader")
	} else if s.operator.commands > 0 {
		return nil, errors.New("an operator's command does not succeed")
	}
	for _, member := range leader.status.Members {
		p := s.machineOf(member).process
		switch {
		case p == nil || p.store == nil || p.store != p.member.Store() || p.book != leader.book || p.identity.Node != member.ID:
			return nil, fmt.Errorf("%s is not running as a member", member.Name)
		case member.Leaving || member.Votes == member.NonVoter:
			return nil, fmt.Errorf("a member is not as wished: %+v", member)
		case p.member.View().NotReady != "":
			return nil, fmt.Errorf("%v is not ready: %s", p, p.member.View().NotReady)
		case p.status.Applied != leader.status.Last || p.status.Term != leader.status.Term:
			return nil, fmt.Errorf("%v has applied %d entries of %d", p, p.status.Applied, leader.status.Last)
		}
		if h := p.store.SealedHealth(); !h.Whole {
			return nil, fmt.Errorf("%v lacks sealed history: %+v", p, h)
		}
		if p.harm != nil {
			// What the leader has released cannot be mended, and need not be once it is sealed here too.
			if err := p.checkLog(min(leader.store.Log().Start().Pos, p.store.State().Floor())); err != nil {
				return nil, fmt.Errorf("%v is not repaired: %w", p, err)
			}
		}
		if p.harm != nil && s.layers != nil {
			if err := p.checkCold(); err != nil {
				return nil, fmt.Errorf("%v is not repaired: %w", p, err)
			}
		}
		members = append(members, p)
	}
	return members, nil
}

// agree audits every member, and compares their states. It fails only if that has shown up damage to mend.
func (s *simulation) agree(members []*process) error {
	s.review()
	var first state.Digest
	for i, p := range members {
		p.audit(false)
		digest, err := p.store.State().Digest()
		if p.member.Store() == nil {
			return fmt.Errorf("%v has found its index damaged", p)
		} else if s.note("%v: digest %v", p, digest); err != nil {
			s.fail(exited, "%v has no digest: %v", p, err)
		} else if i == 0 {
			first = digest
		} else if s.counts["digests compared"]++; digest != first {
			s.fail(diverged, "at entry %d the state of %v is %v, and that of %v is %v", p.status.Applied, members[0], first, p, digest)
		}
	}
	return nil
}

func (s *simulation) describeNodes() string {
	var text strings.Builder
	for _, m := range s.inUse() {
		if m.process == nil {
			fmt.Fprintf(&text, "\n\t%v is down", m)
			continue
		}
		status := m.process.member.Status()
		fmt.Fprintf(&text, "\n\t%v is %d in epoch %d, at stage %q, and says %q; %+v",
			m, status.Identity.Node, status.Identity.Epoch, status.Identity.Stage, status.Waiting, status.Replica)
	}
	return text.String()
}
