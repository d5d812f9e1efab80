package remoting

import (
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/wire"
)

// gatherBytesMax is how much the read lane collects for one write. With more, the client would stand idle while the
// lane gathers, and the lane while the client reads.
const gatherBytesMax = 512 << 10

// read is a job of the read lane: a pull, a query, or the mark that nothing more will be asked.
type read struct {
	ticket wire.Ticket
	kept   int // bytes to release once the job first runs
	query  *wire.Frame
	pull   pull
	last   bool
}

// reading is what only the read lane touches.
type reading struct {
	answers  wire.Gather
	messages reader.Batch // pins what answers point at
	held     map[*read]struct{}
}

var readHandlers = map[int32]func(*session, *args) (answer, error){
	wire.CodeMaxOffset:    bound("offset", func(b broker.Bounds) int64 { return b.Max }),
	wire.CodeMinOffset:    bound("offset", func(b broker.Bounds) int64 { return b.Min }),
	wire.CodeEarliestTime: bound("timestamp", oldestTime),
}

func (s *session) runReads(jobs []*read) {
	open, found, began := true, 0, time.Now()
	for _, job := range jobs {
		// Wait for a slow client only here, with nothing gathered and so nothing pinned.
		if s.reading.answers.Bytes() == 0 {
			open = s.conn.AwaitRoom()
		}
		switch {
		case job.last:
			s.endHeldPulls()
		case !open:
		case job.query != nil:
			s.runQuery(job)
		default:
			s.runPull(job)
		}
		if job.kept > 0 {
			s.conn.Release(job.kept)
			job.kept = 0
		}
		if max(s.reading.answers.Bytes(), s.reading.messages.Bytes) >= gatherBytesMax {
			found += s.sendGathered()
		}
	}
	found += s.sendGathered()
	s.catchUp.ran(found, time.Since(began))
}

// sendGathered returns the bytes of the messages that it sent.
func (s *session) sendGathered() int {
	defer s.reading.messages.Release()
	s.conn.Send(&s.reading.answers)
	return s.reading.messages.Bytes
}

func (s *session) runQuery(job *read) {
	result, err := readHandlers[job.query.Code](s, &args{frame: job.query})
	s.gather(&s.reading.answers, job.ticket, result, err)
}

// bound makes the handler that answers with one of a queue's bounds.
func bound(field string, pick func(broker.Bounds) int64) func(*session, *args) (answer, error) {
	return func(s *session, a *args) (answer, error) {
		queue := a.queue()
		if a.err != nil {
			return answer{}, a.err
		}
		bounds, err := s.broker.Bounds(queue)
		return number(field, pick(bounds)), err
	}
}

// oldestTime is -1 for an empty queue, as clients expect.
func oldestTime(b broker.Bounds) int64 {
	if b.Min == b.Max {
		return -1
	}
	return b.OldestTime
}
