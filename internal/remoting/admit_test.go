package remoting

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/wire"
)

// stuckSession has no broker, and lanes that finish nothing until resumed is closed.
type stuckSession struct{ *session }

func (stuckSession) Finish() {}

func stuckUntil[Job any](resumed <-chan struct{}) func([]Job) { return func([]Job) { <-resumed } }

func serveStuck(ctx context.Context, conn net.Conn, resumed <-chan struct{}) {
	wire.NewServer(wire.Limits{}, slog.New(slog.DiscardHandler), nil).Host(ctx, wire.NewGuest(conn), func(conn *wire.Conn) wire.Handler {
		s := &session{conn: conn, writer: new(broker.Writer)}
		s.reads.run, s.settles.run = stuckUntil[*read](resumed), stuckUntil[settlement](resumed)
		s.lookUps.run, s.control.run = stuckUntil[*wire.Frame](resumed), stuckUntil[*wire.Frame](resumed)
		return stuckSession{s}
	})
}

func TestEachLaneStopsTheReadingAtIts257thRequest(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]wire.Request{
		"pulls": {Code: wire.CodePull, Fields: map[string]string{
			"consumerGroup": "billing", "topic": "orders", "queueId": "0", "queueOffset": "0", "maxMsgNums": "1", "sysFlag": "0",
		}},
		"bounds":      {Code: wire.CodeMaxOffset},
		"settlements": {Code: wire.CodeSendBack, Fields: map[string]string{"group": "billing", "offset": "0", "delayLevel": "0"}},
		"look-ups":    {Code: wire.CodeConsumerState},
		"control":     {Code: wire.CodePutGroup},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn, served := net.Pipe()
				resumed, resume := context.WithCancel(t.Context())
				go serveStuck(t.Context(), served, resumed.Done())
				c := wire.NewClient(conn, nil)
				defer func() { resume(); _ = c.Close(); time.Sleep(time.Minute) }() // the lanes linger

				// The read loop refuses an unknown code itself, so that answer shows how far it has read.
				read := make(chan struct{}, 2)
				for _, count := range []int{256, 1} {
					for range count {
						_ = c.Oneway(request)
					}
					_ = c.Go(wire.Request{Code: 9999}, func(*wire.Frame, error) { read <- struct{}{} })
				}
				if time.Sleep(time.Second); len(read) != 1 {
					t.Errorf("%d were answered of the requests behind 256 and behind 257; want the first alone", len(read))
				}
				resume()
				if time.Sleep(time.Second); len(read) != 2 {
					t.Error("the reading did not go on once the lane had room")
				}
			})
		})
	}
}
