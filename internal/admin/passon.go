package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/varvemq/varve/internal/broker"
)

const (
	// passedOnHeader marks a request from another node, which is answered or refused but never passed on again.
	passedOnHeader = "Varve-Passed-On"
	// leaderPatience is how long a request waits for a leader. It outlasts an election.
	leaderPatience = 4 * time.Second
	leaderPause    = 50 * time.Millisecond
	// deposedPatience is how long a node that no longer leads has to answer what was passed to it.
	deposedPatience = 2 * time.Second
	// stoppingPatience lets a read that was passed on finish during a shutdown, unless it is waiting for messages.
	stoppingPatience = 500 * time.Millisecond
	// A request that holds no more than smallBodyBytes gives up its turn while it waits for another node.
	smallBodyBytes = 64 << 10
)

var (
	errDeposed  = errors.New("it no longer leads")
	errStopping = errorf(http.StatusServiceUnavailable, "this node is shutting down")
)

// A need says which nodes can answer a request.
type need int

const (
	anyNode  need = iota
	readable      // the leader, or a pair's slave without one; the request is safe to repeat
	leader
)

// errNotHere says that a request had no effect, and can be tried again.
func errNotHere(format string, args ...any) error {
	return &broker.Error{Kind: broker.NotLeader, Text: fmt.Sprintf(format, args...)}
}

// route answers a request here or has the leader answer it, and waits through an election to do so.
func (h *handler) route(c *call, e endpoint) error {
	if e.need == anyNode {
		return h.answer(c, e, h.node.View())
	}
	for waited := time.Duration(0); ; {
		changed := h.node.Changed()
		err := h.attempt(c, e)
		switch {
		case broker.KindOf(err) != broker.NotLeader:
			return err
		case c.passedOn():
			return errorf(http.StatusMisdirectedRequest, "%v", err)
		case waited >= leaderPatience:
			return errorf(http.StatusServiceUnavailable, "this request needs the leader: %v (see varve cluster status)", err)
		}
		c.yieldTurnIfSmall()
		began := time.Now()
		select {
		case <-changed:
		case <-time.After(leaderPause):
		case <-c.r.Context().Done():
			return errCancelled
		}
		waited += time.Since(began)
		if err := c.takeTurn(); err != nil {
			return err
		}
	}
}

func (h *handler) attempt(c *call, e endpoint) error {
	switch view := h.node.View(); {
	case view.Serving, view.Standby && e.need == readable:
		return h.answer(c, e, view)
	case c.passedOn():
		return errNotHere("the node that was taken for the leader does not lead")
	case view.Leader != "":
		return h.passOn(c, e, view.Leader)
	case view.Standby:
		return errNotHere("this node is the slave of a pair, and only serves reads while its master is down; " +
			"if the master is gone for good, run varve cluster promote here")
	default:
		return errNotHere("%s", cmp.Or(view.NotReady, "the group has no leader"))
	}
}

// passOn has the leader answer, over a connection of its own: one that is kept would outlive the leader's term.
func (h *handler) passOn(c *call, e endpoint, leader string) error {
	c.yieldTurnIfSmall()
	ctx, cancel := context.WithCancelCause(c.r.Context())
	defer cancel(nil)
	go h.cancelOnceDeposed(ctx, cancel, leader)
	if e.need == readable {
		go h.cancelOnceStopping(ctx, cancel)
	}

	dialing, stop := context.WithTimeout(ctx, leaderPatience)
	conn, err := h.node.DialLeader(dialing)
	timedOut := errors.Is(dialing.Err(), context.DeadlineExceeded)
	stop()
	if timedOut && err != nil {
		return errorf(http.StatusServiceUnavailable, "this request needs the leader, %s, which cannot be reached: %v", leader, err)
	} else if err != nil {
		return errNotHere("%s cannot be reached: %v", leader, err)
	}
	defer conn.Close()

	// The guard has judged the caller's headers, and only its credentials go further.
	request, err := http.NewRequestWithContext(ctx, c.r.Method, "http://localhost"+c.r.URL.RequestURI(), bytes.NewReader(c.body))
	if err != nil {
		return err
	}
	request.Header.Set(passedOnHeader, "1")
	c.visit().introduce(request.Header)
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(request)
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errStopping):
		return errStopping
	case err != nil && e.need == readable:
		return errNotHere("%s did not answer: %v", leader, err)
	case err != nil:
		return errorf(http.StatusServiceUnavailable, "the leader, %s, did not answer, so this request may or may not have taken effect: %v", leader, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusMisdirectedRequest {
		return errNotHere("%s no longer leads", leader)
	}
	c.visit().relayed = true
	beginAnswer(c.w, response.StatusCode)
	if _, err := io.Copy(flushing{c.w}, response.Body); err != nil {
		panic(http.ErrAbortHandler) // half an answer must not pass for a whole one
	}
	return nil
}

// cancelOnceDeposed keeps a request from hanging on a leader that is frozen or cut off.
func (h *handler) cancelOnceDeposed(ctx context.Context, cancel context.CancelCauseFunc, leader string) {
	for {
		changed := h.node.Changed()
		if h.node.View().Leader != leader {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
	cancelAfter(ctx, cancel, deposedPatience, errDeposed)
}

func (h *handler) cancelOnceStopping(ctx context.Context, cancel context.CancelCauseFunc) {
	select {
	case <-h.node.Stopping():
		cancelAfter(ctx, cancel, stoppingPatience, errStopping)
	case <-ctx.Done():
	}
}

func cancelAfter(ctx context.Context, cancel context.CancelCauseFunc, patience time.Duration, cause error) {
	select {
	case <-time.After(patience):
		cancel(cause)
	case <-ctx.Done():
	}
}
