package reader

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// These bound one search of the sealed layers.
const (
	searchedAtOnce     = 16
	searchedObjectsMax = 8192
	datedMax           = 1 << 16 // candidates whose time is looked up
	leadsMax           = 1 << 20
)

// ErrSearchCut means that a search by key gave up before it had come to the oldest objects.
var ErrSearchCut = fmt.Errorf("the search came to its limit of %d sealed objects or %d candidates", searchedObjectsMax, datedMax)

// errSealing is brief: only a replica that has just come to lead can be behind the boundary.
var errSealing = fmt.Errorf("%w: this node is still sealing messages whose keys have left the index", ErrUnreachable)

// SearchKey visits the messages of every layer that may have a key, newest first, until visit returns false.
// It goes on past an object that it cannot read, and returns that failure at the end.
func (r *Reader) SearchKey(q state.KeySearch, visit func(state.Candidate) (more bool)) error {
	s := keySearch{KeySearch: q, reader: r, visit: visit, seen: map[place]bool{}, more: true}
	if err := s.searchHot(); err != nil || !s.more {
		return err
	}
	// The boundary is read after the index, so a run that was swept meanwhile is below it.
	if s.below = r.state.SealedBelow(); s.below <= q.From {
		return nil
	}
	for attempt := 1; ; attempt++ {
		if err := s.searchSealed(); !s.moved || attempt == attemptsMax || !s.more {
			return err
		}
	}
}

type place struct {
	queue  state.QueueKey
	offset int64
}

type layerObject struct {
	layer state.Layer
	state.Object
}

type keySearch struct {
	state.KeySearch
	reader *Reader
	visit  func(state.Candidate) bool
	below  int64
	seen   map[place]bool
	more   bool

	leads   leads
	dated   int
	moved   bool // an object was merged away during the search
	failure error
}

func (s *keySearch) offer(c state.Candidate) bool {
	if at := (place{c.Queue, c.Offset}); !s.seen[at] {
		s.seen[at], s.more = true, s.visit(c)
	}
	return s.more
}

// searchHot leaves what is below the boundary to the objects, since the index may have only some of a millisecond's
// keys there. It puts each millisecond in the objects' order, which know nothing of the log's.
func (s *keySearch) searchHot() error {
	q := s.KeySearch
	if q.From = max(q.From, s.reader.state.SealedBelow()); q.From > q.To {
		return nil
	}
	flush := func() {
		for len(s.leads) > 0 && s.more {
			s.offer(heap.Pop(&s.leads).(lead).Candidate)
		}
	}
	defer flush()
	return s.reader.state.SearchKey(q, func(c state.Candidate) bool {
		if len(s.leads) > 0 && s.leads[0].Time != c.Time || len(s.leads) == datedMax {
			flush()
		}
		heap.Push(&s.leads, lead{c, true})
		return s.more
	})
}

func (s *keySearch) searchSealed() error {
	s.moved, s.failure, s.leads = false, s.reader.checkSealed(s.below), nil
	objects, err := s.objects()
	for searched := 0; err == nil && s.more && len(objects)+len(s.leads) > 0; {
		switch {
		case s.dated >= datedMax || len(s.leads) >= leadsMax:
			return ErrSearchCut
		case len(s.leads) > 0 && (len(objects) == 0 || s.leads[0].Time > objects[0].LastTime):
			s.follow(heap.Pop(&s.leads).(lead))
		case searched >= searchedObjectsMax:
			return ErrSearchCut
		default:
			wave := objects[:min(len(objects), searchedAtOnce)]
			objects, searched = objects[len(wave):], searched+len(wave)
			if s.searchWave(wave); errors.Is(s.failure, ErrUnreachable) { // the rest would each take as long to fail
				objects = slices.DeleteFunc(objects, func(o layerObject) bool { return o.layer == state.Tier })
			}
		}
	}
	return cmp.Or(err, s.failure)
}

func (r *Reader) checkSealed(below int64) error {
	var behind []state.Span
	r.state.EachQueue(func(q state.QueueKey, b state.Bounds) {
		if b.Hot < b.Max && b.HotTime < below {
			behind = append(behind, state.Span{Queue: q, From: b.Hot})
		}
	})
	for _, span := range behind {
		var err error
		if span.To, err = r.SeekHot(span.Queue, below); err != nil {
			return err
		}
		span.From = max(span.From, r.state.Bounds(span.Queue).Tiered)
		if gaps, err := r.state.Uncovered(state.Cold, span); len(gaps) > 0 || err != nil {
			return cmp.Or(err, errSealing)
		}
	}
	return nil
}

// objects returns those to search, newest first. The tier's are left out if the cold layer has every sealed message.
func (s *keySearch) objects() (all []layerObject, err error) {
	st := s.reader.state
	for _, l := range [...]state.Layer{state.Cold, state.Tier} {
		if l == state.Tier && (s.reader.sealed.Level == config.ReadNever || !s.needsTier()) {
			break
		}
		err = cmp.Or(err, st.Objects(l, func(o state.Object) bool {
			if o.Live > 0 && o.KeyPages > 0 && o.FirstTime < s.below && o.FirstTime <= s.To && o.LastTime >= s.From {
				all = append(all, layerObject{l, o})
			}
			return true
		}))
	}
	slices.SortStableFunc(all, func(a, b layerObject) int { return cmp.Compare(b.LastTime, a.LastTime) })
	return all, err
}

// needsTier reports whether a queue that is searched has messages below the boundary that no cold object holds.
func (s *keySearch) needsTier() bool {
	var spans []state.Span
	behind := false
	s.reader.state.EachQueue(func(q state.QueueKey, b state.Bounds) {
		if (s.Topic == 0 || q.Topic == s.Topic) && b.Sealed[state.Tier] > 0 {
			spans, behind = append(spans, state.Span{Queue: q, From: b.Min, To: b.Hot}), behind || b.Hot < b.Max && b.HotTime < s.below
		}
	})
	return behind || slices.ContainsFunc(spans, func(span state.Span) bool {
		gaps, err := s.reader.state.Uncovered(state.Cold, span)
		return len(gaps) > 0 || err != nil
	})
}

func (s *keySearch) searchWave(wave []layerObject) {
	found, failures := make([][]lead, len(wave)), make([]error, len(wave))
	var searching sync.WaitGroup
	for i := range wave {
		if wave[i].layer == state.Tier {
			s.reader.trace.begin()
		}
		search := func() { found[i], failures[i] = s.searchObject(&wave[i]) }
		if s.reader.sealed.Inline {
			search()
		} else {
			searching.Go(search)
		}
	}
	searching.Wait()
	for i, err := range failures {
		if errors.Is(err, ErrNotFound) {
			s.moved = true
		} else if errors.Is(err, ErrUnreachable) {
			s.failure = err
		} else {
			s.failure = cmp.Or(s.failure, err)
		}
		for _, l := range found[i] {
			heap.Push(&s.leads, l)
		}
	}
}

func (s *keySearch) searchObject(o *layerObject) (found []lead, err error) {
	sealed := s.reader.sealed
	fetch := sealed.Fetch(o.layer, o.ID)
	hits, err := o.FindKey(fetch, state.HashOfKey(s.Key))
	if len(hits) == 0 || err != nil {
		return nil, sealed.Blame(o.layer, o.ID, err)
	}
	footer, err := object.ReadFooter(fetch, o.Size)
	if err != nil {
		return nil, sealed.Blame(o.layer, o.ID, err)
	}
	for _, hit := range hits {
		if hit.Block >= len(footer.Blocks) {
			return nil, sealed.Blame(o.layer, o.ID, fmt.Errorf("%w: a key names a block that it lacks", disk.ErrCorrupt))
		}
		b := &footer.Blocks[hit.Block]
		if q := state.QueueOf(b.Queue); (s.Topic == 0 || q.Topic == s.Topic) && b.FirstTime <= s.To && b.LastTime >= s.From {
			found = append(found, lead{state.Candidate{Queue: q, Offset: b.From + hit.Step, Time: b.LastTime}, b.FirstTime == b.LastTime})
		}
	}
	return found, nil
}

// follow offers a lead whose time is known, and otherwise looks that up and puts it back.
func (s *keySearch) follow(l lead) {
	var err error
	switch {
	case s.seen[place{l.Queue, l.Offset}]:
	case !l.dated:
		s.dated++
		if l.Time, l.dated, err = s.reader.TimeAt(l.Queue, l.Offset); l.dated {
			heap.Push(&s.leads, l)
		}
	case l.Time >= s.From && l.Time <= s.To:
		if l.Queue.Parks() {
			var item state.Item
			item, err = s.reader.state.Item(state.Claim{Queue: l.Queue}, l.Offset)
			l.Settled = !item.Open()
		}
		s.offer(l.Candidate)
	}
	if s.failure = cmp.Or(s.failure, err); errors.Is(err, ErrUnreachable) {
		s.more = false
	}
}

// lead is a candidate from an object. Until it is dated, its Time is the latest that it can have.
type lead struct {
	state.Candidate
	dated bool
}

// leads is a heap, newest first.
type leads []lead

func (h *leads) Len() int      { return len(*h) }
func (h *leads) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *leads) Push(l any)    { *h = append(*h, l.(lead)) }

func (h *leads) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	if a.Time == b.Time && a.Queue.Parks() != b.Queue.Parks() {
		return b.Queue.Parks() // a copy is newer than what it was released from
	}
	return cmp.Or(cmp.Compare(b.Time, a.Time), state.CompareQueues(b.Queue, a.Queue), cmp.Compare(b.Offset, a.Offset)) < 0
}

func (h *leads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
