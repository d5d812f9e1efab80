package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
)

// Error is a refusal: the body of every answer whose status is not 2xx.
type Error struct {
	Status int    `json:"-"`
	Text   string `json:"error"`
}

func (e *Error) Error() string { return e.Text }

var errCancelled = errorf(http.StatusServiceUnavailable, "the request was cancelled")

func errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Text: fmt.Sprintf(format, args...)}
}

func notFound(what, name string) error {
	return errorf(http.StatusNotFound, "no %s %.256q", what, name)
}

func statusOf(err error) int {
	if own, ok := errors.AsType[*Error](err); ok {
		return own.Status
	} else if status, ok := accessStatus(err); ok {
		return status
	}
	switch broker.KindOf(err) {
	case broker.Invalid, broker.Illegal, broker.BadFilter:
		return http.StatusBadRequest
	case broker.Forbidden:
		return http.StatusForbidden
	case broker.NoTopic, broker.NoGroup, broker.NotFound:
		return http.StatusNotFound
	case broker.NoSubscription, broker.StaleSubscription, broker.Superseded, broker.TooLate:
		return http.StatusConflict
	case broker.Busy:
		return http.StatusTooManyRequests
	case broker.Unavailable, broker.NotLeader:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

func accessStatus(err error) (status int, ok bool) {
	if errors.Is(err, auth.ErrUnauthenticated) {
		return http.StatusUnauthorized, true
	}
	return http.StatusForbidden, errors.Is(err, auth.ErrDenied)
}
