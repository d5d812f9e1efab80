package archive

import (
	"context"

	"github.com/varvemq/varve/internal/lake/rows"
)

// Publish makes a file of a topic's table by way of the log.
func (j *Job) Publish(ctx context.Context, topic, name string, data []byte) error {
	return j.withTable(ctx, topic, func(ctx context.Context, t *table) error { return t.publishLogged(ctx, name, data) })
}

// RowsAfter counts the waiting messages that a commit still takes when it has so many bytes. It commits nothing.
func (j *Job) RowsAfter(ctx context.Context, topic string, bytes int) (taken int64, full bool, err error) {
	err = j.withTable(ctx, topic, func(ctx context.Context, t *table) error {
		writer, err := rows.NewWriter(t.lake.Place(), t.snapshot.Layout, rows.Options{Schema: t.schema, Pool: &t.memory})
		if err != nil {
			return err
		}
		defer writer.Discard()
		p := pass{table: t, writer: writer, bytes: bytes}
		err = p.read(ctx)
		for _, tally := range p.tallies {
			taken += tally.next - tally.from
		}
		full = p.full
		return err
	})
	return taken, full, err
}
