package grpcapi

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/wire"
)

func TestMessagesOnTheirWayHave32MiBOnAConnectionAnd64InAll(t *testing.T) {
	p := &Port{config: config.Default(), stopped: t.Context()}
	first, second, third := newConnection(p, wire.Guest{}), newConnection(p, wire.Guest{}), newConnection(p, wire.Guest{})
	for _, c := range []*connection{first, second} {
		if !c.Take(32<<20-1) || !c.Take(1) || c.Take(1) {
			t.Fatal("a connection does not have room for just 32 MiB")
		}
	}
	if third.Take(1) {
		t.Error("the port has room beyond 64 MiB")
	}
	if first.Give(1); !third.Take(1) {
		t.Error("room that was given back cannot be taken")
	}
}

func TestAStalledClientHas30SecondsOrItsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for timeout, want := range map[time.Duration]time.Duration{2 * time.Minute: 30 * time.Second, 29 * time.Second: 29 * time.Second} {
			conn, served := net.Pipe()
			began := time.Now()
			newConnection(&Port{config: config.Config{ClientTimeout: timeout}, stopped: t.Context()}, wire.Guest{Conn: served}).closeIfStalled()
			if _, err := io.ReadAll(conn); err != nil || time.Since(began) != want {
				t.Errorf("with a time-out of %v it ends after %v, with %v", timeout, time.Since(began), err)
			}
		}
	})
}
