package archive

import "context"

// Publish makes a file of a topic's table by way of the log.
func (j *Job) Publish(ctx context.Context, topic, name string, data []byte) error {
	return j.withTable(ctx, topic, func(ctx context.Context, t *table) error { return t.publishLogged(ctx, name, data) })
}
