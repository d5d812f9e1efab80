//go:build !race

package sim

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/test/features"
)

const (
	withLayers = "seeds: with sealing"
	layersUnit = 10 * ms
)

// layers is what a run has whose history is sealed, uploaded and compacted.
type layers struct {
	objectBytes int
	tier        *simdisk.Disk // the whole group's
	failing     float64       // the share of the tier's requests that fail,
	failsUntil  time.Duration // and until when
	checking    bool          // the simulation itself is reading
	// A node that takes over by force may lack the entries that let an object go. A run has one or the other, while faults last.
	keepsObjects bool
	lastPut      string
}

func (s *simulation) addLayers(c *config.Config) {
	s.layers = &layers{objectBytes: features.ShortenLayers(c, layersUnit, s.random), tier: simdisk.New(s.random.Uint64())}
	s.layers.keepsObjects = c.Tier.URL == "" || s.chance(0.3)
	s.counts[withLayers]++
}

func (p *process) openTier(config.Place, disk.FS) (blob.Store, error) {
	store := blobtest.Wrap(blob.NewDir(p.layers.tier, features.TierRoot))
	slow := blobtest.Wrap(store)
	store.SetRule(p.judgeTierRequest)
	slow.SetRule(p.delayTierRequest)
	return slow, nil
}

// takesTime is false of the requests that checks make too.
func takesTime(r blobtest.Request) bool { return r.Kind != blobtest.Read && r.Kind != blobtest.Stat }

// delayTierRequest gives a request an instant of its own, by which a leader may have been deposed.
func (p *process) delayTierRequest(r blobtest.Request) (f blobtest.Fault) {
	if longest := []time.Duration{2 * ms, 2 * ms, 2 * ms, 2 * ms, 20 * ms, 20 * ms, 400 * ms}; takesTime(r) {
		f.Delay = p.until(time.Duration(p.moveRandom.Int64N(int64(longest[p.moveRandom.IntN(len(longest))]))), p.moveTicket)
	}
	return f
}

func (p *process) judgeTierRequest(r blobtest.Request) blobtest.Fault {
	l, share := p.layers, 0.03
	switch {
	case p.ended:
		return blobtest.Fault{Err: errEnded}
	case l.checking:
		return blobtest.Fault{}
	case p.calm:
		share = 0
	case l.keepsObjects && r.Kind == blobtest.Delete && strings.Contains(r.Name, "/objects/"):
		return blobtest.Fault{Err: blobtest.ErrInjected}
	case p.now() < l.failsUntil:
		share = l.failing
	}
	fault, what := features.TierFault(r, share, p.moveRandom)
	if what != "" {
		p.counts[what]++
	}
	if takesTime(r) {
		p.note("%v: tier %s %s; %+v", p, r.Kind, path.Dir(r.Name), fault)
		p.soon(0, func() {}) // to notice what it proposes next
	}
	if p.bug == forgetfulTier && r.Kind == blobtest.Put && strings.Contains(r.Name, "/objects/") {
		_ = l.tier.Remove(path.Join(features.TierRoot, l.lastPut)) // it may never have arrived
		l.lastPut = r.Name
	}
	return fault
}

func (s *simulation) failTier() {
	s.layers.failing, s.layers.failsUntil = pick(s.world, 0.3, 1), s.now()+s.aWhile()
	s.count("outages of the tier", "all")
}

// trapMove cuts a node off inside its work on the cold layer.
func (s *simulation) trapMove() {
	s.victim().trap = &trap{how: pick(s.world, powerLost, powerLost, killed), inCold: true, operations: s.random.IntN(12)}
}

// damageCold flips a bit in a cold object, or removes one.
func (s *simulation) damageCold() {
	m := s.victim()
	files := slices.DeleteFunc(m.filesIn(coldDir(m.identityOnDisk().Node)), func(name string) bool { return !strings.HasSuffix(name, ".vo") })
	if len(files) == 0 || m.stopping || m.harm != nil || !s.mayHarm(m) {
		return
	}
	m.noteHarm(false)
	if name := pick(s.world, files...); s.chance(0.7) {
		m.flip(name, s.random.Int64N(m.size(name)))
	} else {
		m.must(m.disk.Remove(name))
	}
	m.count("layers: damaged cold objects", m)
	m.maybeRestart()
}

func coldDir(id uint64) string { return fmt.Sprintf("%s/cold/%016x", root, id) }

// storeWithGaps returns the store if it has sealed history to copy from its peers, or nil.
func (p *process) storeWithGaps() *node.Store {
	if store := p.member.Store(); store != nil && !store.SealedHealth().Whole {
		if gaps, _ := store.Mover().Gaps(); len(gaps) > 0 { // damage is for others to find
			return store
		}
	}
	return nil
}

// checkCold also queues what it finds for repair.
func (p *process) checkCold() error {
	defer p.spareTier()()
	return features.CheckLayers(p.store, p.layers.tier)
}

// moveHistory takes one of the steps that the store's goroutines would.
func (p *process) moveHistory() {
	if p.settle(); p.store == nil || p.now() < p.stalledUntil {
		return
	}
	store, move := p.store, pick(p.world, features.ColdMoves...)
	if p.serving() && p.chance(0.6) {
		move = features.TierMoves[p.random.IntN(pick(p.world, 2, len(features.TierMoves)))]
	}
	p.oneAtATime(func() {
		var did bool
		err := p.request(func() (err error) { did, err = move.Take(p.ctx, store); return err })
		if p.note("%v: %s; failed: %t", p, move.Name, err != nil); err != nil && p.logs {
			p.note("%v: log: %v", p, err)
		} else if did && err == nil {
			p.count("layers: "+move.Name, p)
		}
	})
}

func (s *simulation) writeTable() {
	if p := s.leader(); p != nil && !s.calm {
		p.soon(0, func() {
			if p.settle(); p.store != nil {
				_ = p.request(features.TableWrite(p.store, second, p.random)) // the log tells what became of it
			}
		})
	}
}

// spareTier keeps faults from the simulation's own reads, until the result is called.
func (s *simulation) spareTier() (done func()) {
	if s.layers == nil || s.layers.checking {
		return func() {}
	}
	s.layers.checking = true
	return func() { s.layers.checking = false }
}

// unexplained is false of a fault that a move has just met: the cache keeps that for a moment, for every reader.
func unexplained(err error) bool { return err != nil && !errors.Is(err, blobtest.ErrInjected) }

// auditLayers is audit's part for the compacted topic, the catalogs and the manifests.
func (p *process) auditLayers(mayBeDamaged bool) {
	defer p.spareTier()()
	restored, err := features.CheckManifests(p.store.Mover().CurrentHome(), p.layers.tier)
	p.counts["layers: manifests restored"] += restored
	if err == nil && !mayBeDamaged {
		var values, tombstones int
		values, tombstones, err = p.book.table.Check(p.store, p.ledger.latestClock.UnixMilli())
		p.counts["layers: values compacted away"] += values
		p.counts["layers: tombstones compacted away"] += tombstones
		err = errors.Join(err, features.CheckLayers(p.store, p.layers.tier))
	}
	if unexplained(err) && p.member.Store() != nil {
		p.fail(lost, "on %v, in term %d: %v", p, p.status.Term, err)
	}
}

// expireEverything moves the clocks past every retention, and waits for all sealed objects to go.
func (s *simulation) expireEverything() {
	jumpAt := s.now()
	for deadline := s.now() + recoveryPatience; !s.over; s.sleep(300 * ms) {
		if s.now() >= jumpAt { // again, for a send that was still on its way
			jumpAt += recoveryPatience / 3
			for _, m := range s.machines {
				m.skew = time.Until(s.ledger.latestClock) + 2*s.config.Retention + time.Hour
			}
		}
		members, err := s.wholeMembers()
		if leader := s.leader(); err == nil && leader.store.State().Topic(features.TableTopic) != nil {
			store := leader.store
			_ = leader.request(func() error { _, err := store.Broker.DeleteTopic(features.TableTopic); return err }) // or next time
			continue
		}
		for _, p := range members {
			if left := features.CheckEmpty(p.store, p.disk, coldDir(p.identity.Node), s.layers.tier); left != nil {
				err = fmt.Errorf("on %v %w", p, left)
			}
		}
		if err == nil && s.agree(members) == nil {
			s.count("layers: stores emptied by expiry", "all")
			return
		} else if s.now() > deadline {
			s.fail(stuck, "everything has expired, but %v", err)
		}
	}
}
