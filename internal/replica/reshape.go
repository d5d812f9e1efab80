package replica

import (
	"errors"
	"fmt"
	"slices"
)

// reshape proposes what edit makes of the members. It returns nil only if that changes nothing, so callers
// repeat it until then. The caller holds mu.
func (r *Replica) reshape(edit func(*Membership) error) error {
	if r.lead == nil {
		return ErrNotLeader
	} else if r.lead.changeAt > r.applied || r.lead.successor != 0 {
		return ErrPending
	}
	next := r.members.clone()
	if err := edit(&next); err != nil {
		return err
	}
	if slices.Equal(next.Members, r.members.Members) && slices.Equal(next.Removed, r.members.Removed) {
		return nil
	} else if len(next.Members) > MembersMax {
		return fmt.Errorf("a group has at most %d members", MembersMax)
	}
	if err := r.node.ProposeConfChange(next.confChange()); err != nil {
		return fmt.Errorf("%w: %w", ErrPending, err)
	}
	r.collect()
	r.lead.changeAt = r.lastIndex
	r.writer.wake()
	return ErrPending
}

func (r *Replica) lockedReshape(edit func(*Membership) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reshape(edit)
}

// Admit lets a node in, under its id, name and address. It takes the place of any member of that name, without
// its vote. A new name must be listed; then its NonVoter counts. Call Admit until it stops returning ErrPending.
func (r *Replica) Admit(node Member, listed bool) error {
	return r.lockedReshape(func(ms *Membership) error {
		known, namesake := ms.ByID(node.ID), ms.ByName(node.Name)
		switch {
		case slices.Contains(ms.Removed, node.Name):
			return ErrRemoved
		case known != nil && namesake != nil && known != namesake:
			return fmt.Errorf("its store is that of %q, and %s is another member", known.Name, node.Name)
		case known != nil:
			known.Name, known.Address = node.Name, node.Address
		case namesake == nil && !listed:
			return errors.New("the leader does not list it in replicaPeers: run varve cluster add")
		case namesake == nil:
			ms.Members = append(ms.Members, Member{ID: node.ID, Name: node.Name, Address: node.Address, NonVoter: node.NonVoter})
		case r.alive(namesake.ID):
			return fmt.Errorf("a member named %s is still running at %s", node.Name, namesake.Address)
		default:
			namesake.ID, namesake.Address, namesake.Votes = node.ID, node.Address, false
		}
		return nil
	})
}

// Invite expects a node, or changes whether a member is to vote. Call it until it stops returning ErrPending.
func (r *Replica) Invite(name, address string, nonVoter bool) error {
	return r.lockedReshape(func(ms *Membership) error {
		ms.Removed = slices.DeleteFunc(ms.Removed, func(removed string) bool { return removed == name })
		if other := ms.find(func(m Member) bool { return m.Address == address && m.Name != name }); other != nil {
			return fmt.Errorf("%s is the address of %s", address, other.Name)
		}
		if ms.ByName(name) == nil {
			ms.Members = append(ms.Members, Member{Name: name})
		}
		m := ms.ByName(name)
		if m.ID != 0 && m.Address != address {
			return fmt.Errorf("%s is a member already, at %s; give a node at another address another name", name, m.Address)
		}
		m.Address, m.NonVoter, m.Leaving = address, nonVoter, false
		return checkViable(*ms, *m, r.alive)
	})
}

// Dismiss marks a member as leaving. It returns nil once the member is gone, and ErrPending until then.
func (r *Replica) Dismiss(name string) error {
	leaving := false
	err := r.lockedReshape(func(ms *Membership) error {
		m := ms.ByName(name)
		if leaving = m != nil; leaving {
			m.Leaving = true
			return checkViable(*ms, *m, r.alive)
		} else if !slices.Contains(ms.Removed, name) {
			return fmt.Errorf("the group has no member named %.64q", name)
		}
		return nil
	})
	if err == nil && leaving {
		return ErrPending
	}
	return err
}

// checkViable refuses to take away a member's vote if the voters left could not go on.
func checkViable(ms Membership, changed Member, running func(id uint64) bool) error {
	stays := func(m Member) bool { return m.Votes && m.wantsVote() }
	staying, live := ms.count(stays), ms.count(func(m Member) bool { return stays(m) && running(m.ID) })
	if changed.Votes && !changed.wantsVote() && live <= staying/2 {
		return fmt.Errorf("without the vote of %s the group would have %d voters, of which %d are running: that is no majority", changed.Name, staying, live)
	}
	return nil
}

// knowsWishes reports whether a member has answered for the last change. One that merely seems alive may have died
// while this node was paused.
func (r *Replica) knowsWishes(id uint64) bool {
	return r.alive(id) && (id == r.id || r.lead.followers[id].match >= max(r.lead.changeAt, 1))
}

// reconcile takes one step from the members as they are towards what is wished for them. No step changes
// more than one vote. The caller holds mu.
func (r *Replica) reconcile() {
	_ = r.reshape(func(ms *Membership) error { // the next tick goes on from wherever this one got
		if m := ms.find(func(m Member) bool { return !m.Votes && (m.wantsVote() || !m.Joined) && r.whole(m.ID) }); m != nil {
			m.Votes, m.Joined = m.wantsVote(), true
		} else if m := ms.find(func(m Member) bool { return m.Leaving && !m.Votes && !r.neededAsSource(m) }); m != nil {
			name := m.Name
			ms.Members = slices.DeleteFunc(ms.Members, func(m Member) bool { return m.Name == name })
			ms.Removed = append(ms.Removed[max(0, len(ms.Removed)+1-removedMax):], name)
		} else if m := ms.find(func(m Member) bool { return m.Votes && !m.wantsVote() && checkViable(*ms, m, r.knowsWishes) == nil }); m != nil {
			if m.ID == r.id {
				return r.handOver("") // its successor takes its vote away
			}
			m.Votes = false
		}
		return nil
	})
}

// HandOver starts passing the lead to the named member, or to the voter that is furthest along. A pair
// swaps its roles. It may come to nothing, so watch Status.
func (r *Replica) HandOver(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lead == nil {
		return ErrNotLeader
	}
	m := r.members.ByName(name)
	switch {
	case name == "":
	case m == nil:
		return fmt.Errorf("the group has no member named %.64q", name)
	case m.ID == r.id:
		return nil
	case !r.inSync(m.ID):
		return fmt.Errorf("%s is not in sync", name)
	case r.history(m.ID) == HistoryLacking:
		return fmt.Errorf("%s is still copying sealed history from its peers", name)
	case m.NonVoter && r.members.Pair():
		return r.reshape(func(ms *Membership) error {
			ms.ByName(name).NonVoter, ms.ByID(r.id).NonVoter = false, true
			return nil
		})
	case !m.wantsVote():
		return fmt.Errorf("%s does not vote", name)
	case !m.Votes:
		return ErrPending
	}
	return r.handOver(name)
}

func (r *Replica) handOver(name string) error {
	if r.lead.successor != 0 {
		return ErrPending
	}
	var best *follower
	for _, m := range r.members.Members {
		if f := r.lead.followers[m.ID]; m.Votes && m.wantsVote() && f != nil && f.inSync && r.alive(m.ID) && (name == "" || name == m.Name) {
			if r.history(m.ID) != HistoryLacking && (best == nil || f.match > best.match) {
				best = f
			}
		}
	}
	if best == nil {
		return errors.New("no other voter is in sync and whole")
	}
	r.lead.successor, r.lead.handingOver = best.id, 0
	r.advanceHandOver()
	return nil
}

// advanceHandOver lets the entries in flight be answered first, so that none is left with its fate unknown.
func (r *Replica) advanceHandOver() {
	if l := r.lead; l != nil && l.successor != 0 && (l.settled == r.lastIndex || l.handingOver >= electionTicks) {
		r.node.TransferLeader(l.successor)
		r.collect()
	}
}
