package limits

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/wire"
)

func TestHTTP(t *testing.T) { runProbes(t, httpProbes) }

func (s *server) read(body string) request { return s.http("POST", "/topics/orders/read", body) }

func counted(path string) func(*server, int) request {
	return func(s *server, n int) request { return s.http("GET", fmt.Sprint(path, n), "") }
}

func (s *server) rules(user, rules string) request {
	s.must(s.http("PUT", "/users/"+user, `{"password":"p"}`))
	return s.http("POST", "/users/"+user+"/rules", `{"rules":[`+rules+`]}`)
}

const (
	rowUsers = "limits.md: Users; a user's name; its password"
	rowRules = "limits.md: A user's rules; a rule's source addresses"
)

var httpProbes = []probe{
	{row: "limits.md: Request body", what: "body", limit: 4 * mib, refusal: "413", cause: "4194304",
		input: func(s *server, n int) request { return s.read(padded("{}", n)) }},
	{row: "commands.md: Request body", what: "body of a send", limit: 12 * mib, refusal: "413", cause: "12582912",
		input: func(s *server, n int) request {
			return s.http("POST", "/topics/orders/messages", padded(`{"body":"b"}`, n))
		}},
	{row: "commands.md: Request headers", what: "headers", limit: 136 * kib, refusal: "431", atLimit: onlyPast, bytes: mib,
		input: func(s *server, n int) request { return s.http("GET", "/status", "", "Padding", letters(n)) }},
	{row: rowJSON, what: "a body full of objects", limit: 1_300_000, refusal: "400", atLimit: onlyPast, bytes: 10 * mib,
		input: func(s *server, n int) request { return s.rules(fmt.Sprint("u", n), list(n, "{}")) }},
	{row: rowJSON, what: "a body full of properties", limit: 200_000, refusal: "400", cause: "members", atLimit: onlyPast, bytes: 8 * mib,
		input: func(s *server, n int) request {
			return s.http("POST", "/topics/orders/messages", `{"body":"b","properties":{`+list(n, `"%x":"v"`)+`}}`)
		}},
	{row: "limits.md: One read", what: "messages in a read", limit: 1024, refusal: "400", cause: "1024",
		input: func(s *server, n int) request { return s.read(fmt.Sprintf(`{"max":%d}`, n)) }},
	{row: "commands.md: One read", what: "wait of a read", limit: 60_000, refusal: "400", cause: "60000",
		input: func(s *server, n int) request {
			s.must(s.send("", "there is no need to wait"))
			return s.read(fmt.Sprintf(`{"waitMs":%d}`, n))
		}},
	{row: "commands.md: One page of a list, or one redrive", what: "page of timers", limit: 1000, refusal: "400", cause: "1000", input: counted("/timers?max=")},
	{row: "commands.md: One page of topics or groups", what: "page of topics", limit: 1000, refusal: "400", cause: "1000", input: counted("/topics?max=")},
	{row: "commands.md: Stories", what: "stories", limit: 100, refusal: "400", cause: "100", atLimit: "404", input: counted("/stories?key=k&max=")},
	{row: "limits.md: The [audit log](audit.md#on-disk)", what: "events", limit: 1000, refusal: "400", cause: "1000", input: counted("/audit?max=")},
	{row: rowUsers, what: "user's name", limit: 128, refusal: "400", cause: "128",
		input: func(s *server, n int) request { return s.http("PUT", "/users/"+letters(n), `{"password":"p"}`) }},
	{row: rowUsers, what: "password", limit: 256, refusal: "400", cause: "256",
		input: func(s *server, n int) request { return s.http("PUT", "/users/p", `{"password":"`+letters(n)+`"}`) }},
	{row: rowRules, what: "rules", limit: 1024, refusal: "400", cause: "1024", bytes: mib,
		input: func(s *server, n int) request {
			return s.rules(fmt.Sprint("u", n), list(n, `{"resource":"Topic:t%d","actions":["Pub"]}`))
		}},
	{row: rowRules, what: "bytes of rules", limit: 400, refusal: "400", cause: "131072", atLimit: onlyPast, bytes: 2 * mib,
		input: func(s *server, n int) request {
			return s.rules(fmt.Sprint("u", n), list(n, `{"resource":"Topic:`+letters(240)+`%d","actions":["Pub"],"sourceIps":["192.0.2.100","192.0.2.101","192.0.2.102"]}`))
		}},
	{row: rowRules, what: "sources", limit: 64, refusal: "400", cause: "64",
		input: func(s *server, n int) request {
			return s.rules(fmt.Sprint("u", n), `{"resource":"*","actions":["Pub"],"sourceIps":[`+list(n, `"192.0.2.%d"`)+`]}`)
		}},
}

// count is how often a text occurs in an answer of any length.
func (s *server) count(text, method, path, body string) int {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.Admin+"/api/v1"+path, strings.NewReader(body))
	ok(s.t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	ok(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	ok(s.t, err)
	return bytes.Count(answer, []byte(text))
}

func TestAnswersHaveTheirDefaultSizes(t *testing.T) {
	s := serve(t, func(c *config.Config) { c.PullMessagesMax = 100 })
	s.must(s.batch(33, "KEYS\x01k"))
	for range 101 {
		s.must(s.send("TIMER_DELAY_SEC\x013600", "b"))
	}
	got := [3]int{
		s.count(`"bornHost"`, "POST", "/topics/orders/read", "{}"), s.count(`"bornHost"`, "GET", "/stories?key=k", ""), s.count(`"address"`, "GET", "/timers", ""),
	}
	if got != [3]int{32, 10, 100} {
		t.Errorf("a read, the stories and a page have %v messages", got)
	}
}

func TestStoriesEndWithTheBodyThatPasses8MiB(t *testing.T) {
	s, packed := serve(t, nil), new(bytes.Buffer)
	w := zlib.NewWriter(packed)
	ok(t, errors.Join(errOf(io.WriteString(w, letters(3*mib))), w.Close()))
	for range 4 {
		s.must(s.classic(wire.CodeSend, fields{"topic": "orders", "queueId": "0", "sysFlag": "1", "properties": "KEYS\x01k"}, packed.String()))
	}
	if got := s.count(`"bornHost"`, "GET", "/stories?key=k", ""); got != 3 {
		t.Errorf("there are %d stories", got)
	}
}

func TestHeadersOf128KiBAreTaken(t *testing.T) {
	s := serve(t, nil)
	s.must(s.http("GET", "/status", "", "Padding", letters(128*kib)))
}
