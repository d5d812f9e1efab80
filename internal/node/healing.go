package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/heal"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

// firstAuditDelay lets the replicas of a group that has just started catch up, so that all take part.
const firstAuditDelay = 10 * time.Second

// Health is what a node's fill, scrub and digests have found.
type Health = heal.Health

type memberHealing struct {
	suspects heal.Suspects
	offered  atomic.Pointer[heal.Source]

	// Guarded by Member.turn.
	verdicts    heal.Verdicts
	auditDue    time.Time
	lastFailure string
	failedFills int // in a row

	mu     sync.Mutex // guards what follows
	health Health
	// digested is the lineage that the digests are of. Another has other entries at the same indexes.
	digested uint64
	mended   []commitlog.DamageError // while the store was closed, and not yet reported
}

type storeHealing struct {
	sourceOnce sync.Once
	source     *heal.Source

	objects tier.Suspects
	menders atomic.Pointer[menders] // nil until the mover is made

	// Only Tend uses these.
	lackingSince time.Time                    // while it leads
	heard        map[state.ObjectID]time.Time // when a follower's word last made an object a suspect
	earlier      earlierCopies

	// Only Scrub uses these.
	scrubber *heal.Scrubber
	auditor  *heal.Auditor
}

func (m *Member) health(lineage uint64) Health {
	m.healing.mu.Lock()
	defer m.healing.mu.Unlock()
	health := m.healing.health
	if m.healing.digested != lineage {
		health.Digests = nil
	}
	return health
}

// changeHealth's change must replace, and never alter, what a Health points to.
func (m *Member) changeHealth(change func(*Health)) {
	m.healing.mu.Lock()
	defer m.healing.mu.Unlock()
	change(&m.healing.health)
}

func (s *Store) source() *heal.Source {
	s.healing.sourceOnce.Do(func() {
		s.healing.source = &heal.Source{Lineage: s.identity.Lineage, Log: s.log, State: s.state, Pack: s.packForPeer}
	})
	return s.healing.source
}

// neededByPeers reports whether releasing the log below floor would strand a replica that is catching up or being filled.
func (s *Store) neededByPeers(floor commitlog.Pos) bool {
	start := s.log.StartAfterRelease(floor)
	return s.replica.Awaits(start.Index) || s.source().Needs(start.Pos)
}

// answerHealing answers the calls by which peers read this node's data.
func (m *Member) answerHealing(method string, request []byte) ([]byte, error) {
	if store := m.Store(); store != nil {
		return store.source().Answer(method, request)
	}
	return m.healing.offered.Load().Answer(method, request)
}

// offerLog lets peers repair from a log whose store cannot be opened. Nil ends that.
func (m *Member) offerLog(log *commitlog.Log) {
	var source *heal.Source
	if log != nil {
		source = &heal.Source{Lineage: m.Identity().Lineage, Log: log}
	}
	m.healing.offered.Store(source)
}

func (m *Member) healingClient(id replica.Identity) heal.Client {
	return heal.Client{Network: m.options.Network, Lineage: id.Lineage, Rate: m.options.Config.FillRate}
}

// followersFirst spares the leader, whose disk every send waits for.
func followersFirst(peers []PeerStatus) (ordered []heal.Peer) {
	for _, leading := range []bool{false, true} {
		for _, p := range peers {
			if p.Replica.Leading == leading {
				ordered = append(ordered, heal.Peer{Name: p.Name, Address: p.Address})
			}
		}
	}
	return ordered
}

// ownFailure logs a failure of the peers, unless it repeats the last, and returns any other.
func (m *Member) ownFailure(ctx context.Context, what string, err error) error {
	if !errors.As(err, new(*heal.PeerError)) {
		m.healing.lastFailure = ""
		return err
	}
	if ctx.Err() == nil && err.Error() != m.healing.lastFailure {
		m.healing.lastFailure = err.Error()
		m.options.Logger.Warn(what, "error", err)
	}
	return nil
}

// fill copies a manifest and the log, up to entry id.FillTo at least, into empty directories. It is not whole if
// the peers failed it, and is then tried again. An error is this node's own disk's.
func (m *Member) fill(ctx context.Context, id replica.Identity, sources []PeerStatus) (end commitlog.Cursor, whole bool, err error) {
	o := m.options
	var last heal.FillProgress
	// Each try starts from another peer: the log that goes with one's state may be damaged where the others have none.
	ordered := followersFirst(sources)
	first := m.healing.failedFills % max(len(ordered), 1)
	fill := heal.Fill{
		Client: m.healingClient(id), Node: id.Node, Sources: slices.Concat(ordered[first:], ordered[:first]), Through: id.FillTo,
		LogDir: logDir(o.Config), Log: unwatchedLogOptions(o, id),
		State: state.Options{FS: o.FS, Root: o.Config.RootDir, Group: id.Group, Logger: o.Logger, Fail: func(error) {}}, // Run returns it
		Report: func(progress heal.FillProgress) {
			last = progress
			m.changeHealth(func(h *Health) { h.Fill, h.Damage, h.Digests = &progress, nil, nil })
		},
	}
	failure := ""
	if end, err = fill.Run(ctx); err != nil {
		failure = strings.ReplaceAll(err.Error(), "\n", "; ")
		m.healing.failedFills++
	} else {
		m.healing.failedFills = 0
		o.Logger.Info("this replica has been filled", "source", last.Source, "bytes", last.CopiedBytes, "lastEntry", end.Index)
	}
	m.changeHealth(func(h *Health) { h.Fill, h.FillFailure = nil, failure })
	return end, err == nil, m.ownFailure(ctx, "the fill will be tried again", err)
}

// mend repairs a range of the log from a peer. An error is this node's own disk's.
func (m *Member) mend(ctx context.Context, log *commitlog.Log, damage *commitlog.DamageError) (mended bool, err error) {
	client := m.healingClient(m.Identity())
	repairs, err := client.Mend(ctx, log, damage.From, damage.To, followersFirst(m.kin()))
	m.healing.mu.Lock()
	m.healing.mended = append(m.healing.mended, repairs...)
	m.healing.mu.Unlock()
	return len(repairs) > 0, m.ownFailure(ctx, "the commit log cannot be repaired yet", err)
}

// noteDamage queues a range for repair. It may be called under any lock.
func (m *Member) noteDamage(damage *commitlog.DamageError) { m.healing.suspects.Add(damage) }

// Scrub takes one step of checking and repairing the store. It is called every TendInterval, beside Tend.
func (m *Member) Scrub(ctx context.Context) {
	store, o := m.Store(), m.options
	if store == nil {
		return
	}
	h := &store.healing
	if h.scrubber == nil {
		store.log.Watch(m.noteDamage)
		h.auditor = &heal.Auditor{State: store.state, Logger: o.Logger}
		h.scrubber = &heal.Scrubber{
			Client: m.healingClient(store.identity), Log: store.log, State: store.state, Suspects: &m.healing.suspects,
			Cold: tier.ColdScrub{Mover: store.mover}, Findings: store.Broker, Logger: o.Logger, Interval: o.Config.ScrubInterval,
		}
		m.healing.mu.Lock()
		mended := m.healing.mended
		m.healing.mended = nil
		m.healing.mu.Unlock()
		for _, damage := range mended {
			h.scrubber.Repaired(damage)
		}
	}
	budget := max(1, o.Config.ScrubRate/int64(time.Second/TendInterval))
	h.auditor.Step(budget)
	_ = store.must(h.scrubber.Step(ctx, budget, followersFirst(m.kin()))) // Tend finds the store failed
	m.changeHealth(func(health *Health) {
		h.scrubber.Report(health)
		h.auditor.Report(health)
		m.healing.digested = store.identity.Lineage
	})
	if o.Manual {
		if _, err := store.Heal(ctx); err != nil {
			o.Logger.Warn("the sealed layers cannot be mended yet", "error", err)
		}
	}
}

// compareHealth holds this node's digests against those of the peers just polled. It also takes the steps that
// need the store to stay open: the leader's audits, and a checkpoint that a fill has asked for.
func (m *Member) compareHealth(store *Store) {
	h, interval := &m.healing, m.options.Config.ScrubInterval
	if h.verdicts == nil {
		h.verdicts, h.auditDue = heal.Verdicts{}, time.Now().Add(min(firstAuditDelay, interval))
	}
	if !time.Now().Before(h.auditDue) && store.Broker.Audit() {
		h.auditDue = time.Now().Add(interval)
	}
	if store.source().Tidy() {
		store.mu.Lock()
		_ = store.checkpoint() // a failure has failed the store
		store.mu.Unlock()
	}

	own, others := m.health(store.identity.Lineage), m.others()
	for _, p := range m.kin() {
		if finding := h.verdicts.Compare(own.Digests, p.Name, p.Health.Digests); finding != "" {
			m.options.Logger.Error(finding)
			store.Broker.Note(finding)
		}
	}
	maps.DeleteFunc(h.verdicts, func(name, _ string) bool {
		return !slices.ContainsFunc(others, func(p config.Peer) bool { return p.Name == name })
	})
	mismatch := h.verdicts.String()
	if m.changeHealth(func(health *Health) { health.Mismatch = mismatch }); mismatch == "" && own.Mismatch != "" {
		store.Broker.Retract(heal.IsMismatch)
	}
}
