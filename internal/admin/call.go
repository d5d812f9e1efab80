package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/varvemq/varve/internal/wire"
)

const (
	requestBytesMax = 4 << 20          // of any request but a send; room to name every queue of the widest topic
	transferTimeout = 30 * time.Second // to receive a body, and to send one
)

// call is one request being served.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	body    []byte // kept, so that the request can be repeated on another node
	status  int    // of a successful answer
	workers chan struct{}
	working bool
}

func (c *call) takeTurn() error {
	if c.working {
		return nil
	}
	select {
	case c.workers <- struct{}{}:
		c.working = true
		return nil
	case <-c.r.Context().Done():
		return errCancelled
	}
}

func (c *call) yieldTurn() {
	if c.working {
		c.working = false
		<-c.workers
	}
}

func (c *call) yieldTurnIfSmall() {
	if len(c.body) <= smallBodyBytes {
		c.yieldTurn()
	}
}

func (c *call) passedOn() bool { return c.r.Header.Get(passedOnHeader) != "" }

func (c *call) readBody(bytesMax int64) error {
	tooLarge := errorf(http.StatusRequestEntityTooLarge, "the request is over the limit of %d bytes", bytesMax)
	if c.r.ContentLength > bytesMax {
		return tooLarge
	}
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(transferTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, bytesMax))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge
	} else if err != nil {
		return errorf(http.StatusBadRequest, "reading the request: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{}) // or it would end a long poll
	c.body, c.visit().body = body, body
	return nil
}

// decode reads the request's JSON object; an empty body is an empty object. Unknown fields are
// refused, so that a misspelt "dryRun" cannot move a position.
func (c *call) decode(into any) error {
	body := c.body
	if !utf8.Valid(body) { // the decoder would replace the bytes without a word
		return errorf(http.StatusBadRequest, "the request is not UTF-8: send binary bodies as bodyBase64")
	} else if err := wire.CheckShape(body); err != nil {
		return errorf(http.StatusBadRequest, "%v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return errorf(http.StatusBadRequest, "bad request: field %q cannot be %.64s", wrong.Field, wrong.Value)
		}
		return errorf(http.StatusBadRequest, "bad request: %.256s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return errorf(http.StatusBadRequest, "bad request: text follows the JSON object")
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		writeError(w, err)
		return
	}
	beginAnswer(w, status)
	_, _ = w.Write(append(body, '\n')) // a client that has gone cannot be told
}

func beginAnswer(w http.ResponseWriter, status int) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
}

func writeError(w http.ResponseWriter, err error) {
	noteFailure(w, err)
	writeJSON(w, statusOf(err), Error{Text: err.Error()})
}

// set overwrites a setting if the request has a value for it.
func set[T any](setting, requested *T) {
	if requested != nil {
		*setting = *requested
	}
}

// orEmpty keeps a list from being encoded as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
