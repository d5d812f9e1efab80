package limits

import (
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/node/nodetest"
)

const (
	kib, mib = 1 << 10, 1 << 20
	// slackBytes is what any refusal may allocate, with its client's share and a new connection's buffers.
	slackBytes = 2 * mib
	// attempts lets what the broker does in the background be told from the refusal, which takes the same each time.
	attempts = 5
)

// probe is one limit. input makes a request of size n, so that only its sending is measured.
type probe struct {
	row     string // in the manual, as PAGE: FIRST CELL
	what    string
	limit   int
	input   func(s *server, n int) request
	refusal string // the start of the answer at limit + 1
	cause   string // and something else in it
	// atLimit is the start of the answer at the limit, if that is not success. With onlyPast none is asked for.
	atLimit string
	// bytes is what the refusal may allocate beyond slackBytes.
	bytes int
}

const onlyPast = "-"

// request returns the answer as a code and a text. Success is "ok".
type request func() string

// server is a broker with the default limits, the topic orders and the group billing.
type server struct {
	*nodetest.Node
	t *testing.T
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, adjust func(*config.Config)) *server {
	s := &server{nodetest.New(t, adjust), t}
	s.Adjust = func(o *node.Options) { o.FS, o.Logger = simdisk.New(1), slog.New(slog.DiscardHandler) }
	s.Restart()
	s.must(s.http("PUT", "/topics/orders", `{"readQueues": 1, "writeQueues": 1}`))
	s.must(s.http("PUT", "/groups/billing", ""))
	return s
}

func (s *server) must(r request) {
	s.t.Helper()
	if answer := r(); !strings.HasPrefix(answer, "ok") {
		s.t.Fatalf("got %.300s", answer)
	}
}

// No test here is parallel, since allocations are counted for the whole process.
func allocated(do func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func (p probe) run(t *testing.T, n *nodetest.Node) {
	s, least := &server{n, t}, math.MaxInt
	past, allowed := p.input(s, p.limit+1), (slackBytes+p.bytes)*raceFactor
	for i := 0; i < attempts && least > allowed; i++ {
		var answer string
		least = min(least, allocated(func() { answer = past() }))
		if !strings.HasPrefix(answer, p.refusal) || !strings.Contains(answer, p.cause) {
			t.Fatalf("at %d the answer is %.300q, want %q with %q", p.limit+1, answer, p.refusal, p.cause)
		}
	}
	if t.Logf("the refusal allocates %d KiB", least/kib); least > allowed {
		t.Errorf("that is over %d KiB", allowed/kib)
	}
	if want := p.atLimit; want != onlyPast {
		if want == "" {
			want = "ok"
		}
		if answer := p.input(s, p.limit)(); !strings.HasPrefix(answer, want) {
			t.Errorf("at %d the answer is %.300q, want %q", p.limit, answer, want)
		}
	}
}

func runProbes(t *testing.T, probes []probe) {
	s := serve(t, nil)
	for _, p := range probes {
		t.Run(p.what, func(t *testing.T) { p.run(t, s.Node) })
	}
}

func letters(n int) string { return strings.Repeat("x", n) }

// list joins n items with commas. An item with a verb in it is given its number.
func list(n int, item string) string {
	if !strings.Contains(item, "%") {
		return strings.Repeat(","+item, n)[1:]
	}
	var text []byte
	for i := range n {
		text = fmt.Appendf(append(text, ','), item, i)
	}
	return string(text[1:])
}

// padded fills JSON with spaces, up to n bytes.
func padded(text string, n int) string { return text + strings.Repeat(" ", n-len(text)) }
