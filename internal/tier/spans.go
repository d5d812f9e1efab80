package tier

import (
	"slices"

	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// spansOf returns the offsets of some pieces, with neighbours joined.
func spansOf(pieces []state.Piece) (spans []state.Span) {
	for _, p := range pieces {
		if last := len(spans) - 1; last >= 0 && spans[last].Queue == p.Queue() && spans[last].To == p.From {
			spans[last].To = p.To
		} else {
			spans = append(spans, state.Span{Queue: p.Queue(), From: p.From, To: p.To})
		}
	}
	return spans
}

func countOffsets(spans []state.Span) (count int64) {
	for _, span := range spans {
		count += span.To - span.From
	}
	return count
}

// outsideGaps returns the parts of spans that are in no gap. Both are in order.
func outsideGaps(spans, gaps []state.Span) (rest []state.Span) {
	for _, span := range spans {
		i, _ := slices.BinarySearchFunc(gaps, span.Queue, func(gap state.Span, q state.QueueKey) int { return state.CompareQueues(gap.Queue, q) })
		for ; i < len(gaps) && gaps[i].Queue == span.Queue && gaps[i].From < span.To; i++ {
			if span.From < gaps[i].From {
				rest = append(rest, state.Span{Queue: span.Queue, From: span.From, To: gaps[i].From})
			}
			span.From = max(span.From, gaps[i].To)
		}
		if span.From < span.To {
			rest = append(rest, span)
		}
	}
	return rest
}

// outside returns the parts of some spans that no block covers.
func outside(spans []state.Span, blocks []object.Block) []state.Span {
	left := slices.Clone(spans)
	for i := range blocks {
		b := &blocks[i]
		for at := len(left) - 1; at >= 0; at-- {
			span := left[at]
			if span.Queue.InObject() != b.Queue || span.To <= b.From || b.To <= span.From {
				continue
			}
			parts := []state.Span{{Queue: span.Queue, From: span.From, To: b.From}, {Queue: span.Queue, From: b.To, To: span.To}}
			left = slices.Replace(left, at, at+1, slices.DeleteFunc(parts, func(part state.Span) bool { return part.From >= part.To })...)
		}
	}
	return left
}

// asBlocks returns the spans of one queue as the blocks that would cover them.
func asBlocks(spans []state.Span, q object.Queue) (blocks []object.Block) {
	for _, span := range spans {
		if span.Queue.InObject() == q {
			blocks = append(blocks, object.Block{Queue: q, From: span.From, To: span.To})
		}
	}
	return blocks
}
