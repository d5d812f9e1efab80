//go:build !race

package sim

import (
	"hash/crc32"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/replica"
)

// witness is what has been seen of a machine, through all its processes.
type witness struct {
	identity replica.Identity
	lastBook *book
	applied  uint64
	members  []replica.Member
	synced   commitlog.Cursor
	syncedTo map[entryID]uint64 // the last index of each term that it has ever synced; the keys have no index
	marked   commitlog.Pos      // damage before this cannot pass for a torn tail
	// The last entries that it answered for on its own word, as synced and as cached.
	owesSynced, owesCached entryID
	pledge                 pledge
}

// pledge is the last term in which a node answered for a vote or for entries. Under that id it may never go back.
type pledge struct{ lineage, node, term uint64 }

// observe holds the node against everything that has been seen before.
func (p *process) observe() {
	id, store := p.member.Identity(), p.member.Store()
	p.observeIdentity(id)
	opened := store != p.store
	if p.store = store; store == nil {
		p.status = replica.Status{}
		return
	}
	p.status = store.Replica().Status()
	if p.members = p.status.Members; opened {
		p.observeOpening(id)
	}
	for _, owed := range []*entryID{&p.owesSynced, &p.owesCached} {
		if owed.book != p.book || owed.term != p.status.Term {
			*owed = entryID{} // another leader may replace it
		}
	}
	p.observeSynced()
	p.observeApplied()
	if !p.serving() {
		return
	}
	switch term := p.status.Term; p.book.leaders[term] {
	case id.Node:
	case 0:
		p.count("elections", p)
		p.book.leaders[term], p.book.term = id.Node, max(p.book.term, term)
		p.audit(p.harm != nil || p.storeWithGaps() != nil) // it is audited again once it is whole
	default:
		p.fail(diverged, "%v is the second node to serve term %d", p, term)
	}
}

func (p *process) observeIdentity(id replica.Identity) {
	was := p.identity
	if p.identity = id; id.Stage == was.Stage && id.Node == was.Node {
		return
	}
	p.note("%v: is %016x, at stage %q", p, id.Node, id.Stage)
	switch {
	case id.Stage == replica.Suspect && p.harm == nil:
		p.fail(forgot, "%v has lost entries, though nothing damaged its disk", p)
	case id.Stage == replica.Filling && id.FillTo > 0:
		p.marked, p.owesSynced, p.owesCached = 0, entryID{}, entryID{}
	case was.Stage == replica.Filling && was.KeepsVote && id.Node == was.Node:
		p.count("fills of a replica left behind", p)
	case was.Stage == replica.Filling && was.FillTo > 0 && id.Node == was.Node:
		p.count("fills under a new id", p)
	}
}

func (p *process) observeOpening(id replica.Identity) {
	l, log := &p.ledger, p.store.Log()
	if l.books[id.Lineage] == nil && id.Epoch == 0 {
		l.books[id.Lineage] = newBook()
	} else if l.books[id.Lineage] == nil {
		p.count("takeovers", p)
		l.books[id.Lineage] = p.lastBook.fork(p.applied)
		l.latest = l.books[id.Lineage]
	}
	p.book, p.scanned, p.synced, p.unproposed = l.books[id.Lineage], 0, commitlog.Cursor{}, nil
	p.lastBook, p.book.lineage = p.book, id.Lineage
	if p.history != nil {
		p.features = p.newFeatureHost()
	}
	if was := p.pledge; was.lineage == id.Lineage && was.node == id.Node && p.status.Term < was.term {
		p.fail(forgot, "%v answered in term %d, and is back in term %d", p, was.term, p.status.Term)
	}
	for _, owed := range []entryID{p.owesSynced, p.owesCached} {
		if owed.book != p.book || p.harm != nil || owed.index <= log.Start().Index {
			continue
		}
		if term, err := log.Term(owed.index); term != owed.term {
			p.fail(lost, "%v answered for entry %d of term %d, and now has term %d there (%v)", p, owed.index, owed.term, term, err)
		}
	}
}

func (p *process) observeSynced() {
	log := p.store.Log()
	synced := log.Synced()
	if p.syncedTo == nil {
		p.syncedTo = map[entryID]uint64{}
	}
	record := func(index, term uint64) {
		key := entryID{book: p.book, term: term}
		p.syncedTo[key] = max(p.syncedTo[key], index)
	}
	if synced.Term != p.synced.Term { // the same sync may have covered the end of an earlier term
		_ = log.Scan(max(p.synced.Index, log.Start().Index)+1, func(e commitlog.Entry) bool {
			if e.Index <= synced.Index {
				record(e.Index, e.Term)
			}
			return e.Term < synced.Term
		})
	}
	if synced != p.synced {
		record(synced.Index, synced.Term)
	}
	p.synced = synced
}

func (m *machine) hasSynced(e entryID) bool {
	return m.syncedTo[entryID{book: e.book, term: e.term}] >= e.index
}

// observeApplied checks that an index is the same entry wherever it is applied.
func (p *process) observeApplied() {
	log, b := p.store.Log(), p.book
	from := max(p.scanned, log.Start().Index) + 1
	if p.scanned, p.applied = p.status.Applied, p.status.Applied; from > p.applied {
		return
	}
	if p.ledger.latest == nil {
		p.ledger.latest = b
	} else if p.identity.Epoch == 0 && len(b.entries) == 0 && b != p.ledger.latest {
		p.fail(diverged, "%v has committed entries in a second group", p)
	}
	err := log.Scan(from, func(e commitlog.Entry) bool {
		sum := appliedSum{e.Term, crc32.ChecksumIEEE(e.Payload)}
		switch known, seen := b.entries[e.Index]; {
		case e.Index > p.applied, e.Damaged && p.harm != nil:
		case seen && known != sum:
			p.fail(diverged, "%v has applied entry %d of term %d, where another was applied of term %d", p, e.Index, e.Term, known.term)
		case !seen:
			if b.entries[e.Index] = sum; p.history != nil {
				p.history.Committed(b.lineage, e, p.ledger.latestClock.UnixMilli())
			}
			if p.layers != nil {
				b.table.Committed(e)
			}
			for _, sent := range b.awaiting[e.Index] {
				if sent.entry.term == e.Term {
					p.establish(b, fact{term: p.status.Term, index: e.Index, message: sent})
				} else {
					p.count("early answers taken back, as their mode allows", sent)
				}
			}
		}
		return e.Index < p.applied
	})
	if err != nil && p.harm == nil {
		p.fail(forgot, "%v cannot read what it has applied: %v", p, err)
	}
}
