package admin_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

func inBubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// exchange is a request on a connection of its own, whose answer is read only when the test says so.
type exchange struct {
	net.Conn
	head chan *http.Response
}

func ask(conn net.Conn, line string, size int, body string) exchange {
	e := exchange{conn, make(chan *http.Response, 1)}
	go func() {
		_, _ = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", line, size, body) // the read fails too
		response, _ := http.ReadResponse(bufio.NewReader(conn), nil)                                                 //nolint:bodyclose // it ends with the connection
		e.head <- response
	}()
	synctest.Wait()
	return e
}

func (e exchange) answered() bool {
	synctest.Wait()
	return len(e.head) > 0
}

// finish returns the status, or 0 if the answer breaks off.
func (e exchange) finish() int {
	response := <-e.head
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return 0
	}
	return response.StatusCode
}

func TestABodyHas30SecondsInEitherDirection(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n := nodetest.StartPiped(t, nil)
		for delay, statuses := range map[time.Duration][2]int{30*time.Second - 1: {200, 200}, 30*time.Second + 1: {400, 0}} {
			arriving := ask(n.Connect(n.Admin), "GET /api/v1/status", 2, "{")
			leaving := ask(n.Connect(n.Admin), "GET /api/v1/openapi.json", 0, "")
			time.Sleep(delay)
			_, _ = io.WriteString(arriving, "}") // the connection may be closed by now
			equal(t, fmt.Sprint("after ", delay), [2]int{arriving.finish(), leaving.finish()}, statuses)
		}
	})
}

func TestScrapesAndTheExportersConnectionsWaitAtTheirLimits(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n := nodetest.StartPiped(t, func(o *node.Options) { o.Config.Metrics.Exporter = "PROM" })
		scrape := func() exchange { return ask(n.Connect(n.Metrics), "GET /metrics", 0, "") }
		var scrapes []exchange
		for i := range 5 {
			scrapes = append(scrapes, scrape())
			equal(t, fmt.Sprint("an answer to scrape ", i+1), scrapes[i].answered(), i < 4)
		}
		for _, s := range scrapes {
			equal(t, "the status", s.finish(), http.StatusOK)
		}

		for range 16 - len(scrapes) { // each leaves its connection open
			equal(t, "the status", scrape().finish(), http.StatusOK)
		}
		beyond := scrape()
		equal(t, "an answer on a 17th connection", beyond.answered(), false)
		equal(t, "closing", scrapes[0].Close(), nil)
		equal(t, "its status once one has left", beyond.finish(), http.StatusOK)
	})
}

// sluggish is a node that finishes nothing.
type sluggish struct {
	admin.Node
	leads bool
	// backups has the time that each has taken. If files is set, one has files without end; else it has none.
	backups chan time.Duration
	files   bool
}

func (s sluggish) View() admin.View        { return admin.View{Serving: s.leads} }
func (sluggish) Changed() <-chan struct{}  { return nil }
func (sluggish) Stopping() <-chan struct{} { return nil }

func (sluggish) RemoveMember(ctx context.Context, _ string) error {
	<-ctx.Done()
	return &admin.Error{Status: http.StatusServiceUnavailable, Text: "it is still in progress"}
}

func (s sluggish) TransferLeader(ctx context.Context, name string) error {
	return s.RemoveMember(ctx, name)
}

func (s sluggish) Backup(ctx context.Context, put func(admin.BackupFile, []byte) error) (_ admin.Backup, err error) {
	defer func(began time.Time) { s.backups <- time.Since(began) }(time.Now())
	for s.files && err == nil {
		err = put(admin.BackupFile{}, make([]byte, 1<<20))
	}
	<-ctx.Done()
	return admin.Backup{}, ctx.Err()
}

func (s sluggish) handler() http.Handler {
	return admin.NewHandler(s, admin.Info{Config: config.Default()})
}

func TestWaitsForALeaderAndForAChangeEnd(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for _, c := range []struct {
			leads               bool
			method, path, cause string
			wait                time.Duration
		}{
			{false, "PUT", "/groups/billing", "no leader", 4 * time.Second},
			{true, "DELETE", "/cluster/members/n1", "in progress", 20 * time.Second},
			{true, "POST", "/cluster/transfer-leader", "in progress", 20 * time.Second},
		} {
			answer, began := httptest.NewRecorder(), time.Now()
			sluggish{leads: c.leads}.handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), c.method, "http://localhost/api/v1"+c.path, nil))
			equal(t, c.path, []any{time.Since(began), answer.Code, strings.Contains(answer.Body.String(), c.cause)}, []any{c.wait, 503, true})
		}
	})
}

// serve returns a client of the node, and a connection to it.
func (s sluggish) serve(t *testing.T) (*admin.Client, net.Conn) {
	pipes := new(nodetest.Pipes)
	port, server := must(pipes.Listen("")), &http.Server{Handler: s.handler()}
	go func() { _ = server.Serve(port) }() // until it is closed
	client, conn := must(admin.NewClient(port.Addr().String())), must(pipes.Dial(t.Context(), "tcp", port.Addr().String()))
	client.DialWith(pipes.Dial)
	t.Cleanup(func() { equal(t, "closing", errors.Join(conn.Close(), server.Close()), nil) })
	return client, conn
}

func TestOneBackupRunsAtATimeAndEitherSideGivesUp(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := sluggish{leads: true, backups: make(chan time.Duration, 1), files: true}
		client, conn := s.serve(t)
		ask(conn, "POST /api/v1/backup", 0, "")
		refused(t, errOf(client.Backup(t.Context(), nil)), http.StatusConflict, "another backup")
		equal(t, "the broker's wait for a client that does not read", <-s.backups, 10*time.Minute)

		s.files = false
		client, _ = s.serve(t)
		if _, err := client.Backup(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "nothing has moved") {
			t.Errorf("the command ends with %v", err)
		}
		equal(t, "the client's wait for a broker that sends nothing", <-s.backups, 10*time.Minute)
	})
}

// slowAudit is a disk on which the audit log's files are made only once the test lets them.
type slowAudit struct {
	disk.FS
	let chan struct{}
}

func (d slowAudit) Create(name string) (disk.File, error) {
	if strings.Contains(name, "/audit/") {
		<-d.let
	}
	return d.FS.Create(name)
}

func TestAChangeIsAnsweredOnlyOnceItsEventIsWritten(t *testing.T) {
	for port, begin := range map[string]func(*nodetest.Piped) (answered func() bool){
		"admin": func(n *nodetest.Piped) func() bool {
			return ask(n.Connect(n.Admin), "PUT /api/v1/groups/billing", 0, "").answered
		},
		"broker": func(n *nodetest.Piped) func() bool {
			var answered atomic.Bool
			request := wire.Request{Code: wire.CodePutGroup, Body: []byte(`{"groupName":"billing"}`)}
			err := wire.NewClient(n.Connect(n.Broker), nil).Go(request, func(*wire.Frame, error) { answered.Store(true) })
			return func() bool { synctest.Wait(); return err == nil && answered.Load() }
		},
	} {
		t.Run(port, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				let := make(chan struct{})
				answered := begin(nodetest.StartPiped(t, func(o *node.Options) { o.FS = slowAudit{o.FS, let} }))
				time.Sleep(time.Second)
				equal(t, "an answer before the event", answered(), false)
				close(let)
				equal(t, "an answer after it", answered(), true)
			})
		})
	}
}

func TestASeventeenthRequestWaitsToWork(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n := nodetest.StartPiped(t, nil)
		status := func(size int, body string) exchange { return ask(n.Connect(n.Admin), "GET /api/v1/status", size, body) }
		equal(t, "a topic", ask(n.Connect(n.Admin), "PUT /api/v1/topics/quiet", 0, "").finish()/100, 2)
		const read = `{"waitMs":60000}`
		equal(t, "an answer to a read", ask(n.Connect(n.Admin), "POST /api/v1/topics/quiet/read", len(read), read).answered(), false)
		for range 15 {
			status(2, "{")
		}
		sixteenth := status(0, "")
		equal(t, "an answer beside 15 and the waiting read", sixteenth.answered(), true)
		sixteenth.finish()
		arriving, beyond := status(2, "{"), status(0, "")
		equal(t, "an answer beside 16", beyond.answered(), false)
		equal(t, "closing", arriving.Close(), nil)
		equal(t, "an answer once one has left", beyond.answered(), true)
	})
}
