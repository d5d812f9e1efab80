package tier

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varvemq/varve/internal/heal"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// Peers returns the other members that can be asked now, the best first, and the names of those that cannot.
type Peers func() (present []heal.Peer, absent []string)

// copier gets messages from peers. It is for one goroutine.
type copier struct {
	*Mover
	client heal.Client
	peers  Peers
}

// noCopyError says why no peer gave a copy.
type noCopyError struct {
	final  bool // every other member has answered that it has none
	reason string
}

func (e *noCopyError) Error() string { return e.reason }

// copySome stores one object of the first heal.SpansMax spans in a layer, from the first peer that has any of
// them. It returns what is left of the spans, which it may change.
func (c *copier) copySome(ctx context.Context, l state.Layer, spans []state.Span) (left []state.Span, source string, size int64, err error) {
	asked := spans[:min(len(spans), heal.SpansMax)]
	present, absent := c.peers()
	none := &noCopyError{final: len(absent) == 0, reason: "no other replica has a copy"}
	for _, name := range absent {
		none.reason += "; " + name + " is out of reach"
	}
	for _, peer := range present {
		data, footer, err := c.ask(ctx, peer, asked)
		if err != nil {
			none.final, none.reason = false, none.reason+"; "+err.Error()
		} else if footer != nil {
			if err := c.pack(ctx, l, func(p *Packer) error { return p.Publish(data, footer) }); err != nil {
				return spans, "", 0, err
			}
			rest := outside(asked, footer.Blocks)
			return slices.Replace(spans, 0, len(asked), rest...), peer.Name, footer.Size, nil
		}
	}
	return spans, "", 0, none
}

// ask returns no footer if the peer is sure to have nothing.
func (c *copier) ask(ctx context.Context, peer heal.Peer, spans []state.Span) ([]byte, *object.Footer, error) {
	answer, err := c.client.Sealed(ctx, peer, spans)
	switch {
	case err != nil:
		return nil, nil, err
	case len(answer.Object) == 0 && answer.Unsure:
		return nil, nil, fmt.Errorf("%s cannot tell yet", peer.Name)
	case len(answer.Object) == 0:
		return nil, nil, nil
	}
	footer, err := c.accept(answer.Object, spans)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: its copy is refused: %w", peer.Name, err)
	}
	return answer.Object, footer, nil
}

// accept checks every byte of a peer's object, and that it covers only what was asked for, and all of that.
func (m *Mover) accept(data []byte, asked []state.Span) (*object.Footer, error) {
	fetch := object.FromMemory(data)
	footer, err := object.ReadFooter(fetch, int64(len(data)))
	if err != nil {
		return nil, err
	} else if len(footer.Blocks) == 0 {
		return nil, errors.New("it has no block")
	}
	for i := range footer.Blocks {
		b := &footer.Blocks[i]
		if len(outside([]state.Span{{Queue: state.QueueOf(b.Queue), From: b.From, To: b.To}}, asBlocks(asked, b.Queue))) > 0 {
			return nil, errors.New("it has messages that were not asked for")
		}
		messages, err := b.Open(data[b.Pos:][:b.Size])
		if err == nil {
			err = m.checkComplete(b, messages)
		}
		if err != nil {
			return nil, err
		}
	}
	return footer, footer.VerifyKeys(fetch)
}

// checkComplete refuses a block that leaves out a message that is live here. A peer that is ahead makes such blocks,
// and the entries that justify them could still be lost to a takeover by this node.
func (m *Mover) checkComplete(b *object.Block, messages object.Messages) error {
	q := state.QueueOf(b.Queue)
	bounds := m.State.Bounds(q)
	next := max(b.From, bounds.Min)
	for _, held := range append(messages, object.Message{Offset: min(b.To, bounds.Max)}) {
		if next < held.Offset {
			if live, _, err := m.State.NextLive(q, next); err != nil {
				return err
			} else if live < min(held.Offset, bounds.Max) {
				return fmt.Errorf("it lacks offset %d, which is still live here", live)
			}
		}
		next = max(next, held.Offset+1)
	}
	return nil
}
