package certs

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheOldestHandshakeMakesWayOnlyAtTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, err := Open(Settings{}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		began, others := time.Now(), make([]net.Conn, 1024+1)
		for i := range others {
			if waited := time.Since(began); waited > 0 {
				t.Fatalf("handshake %d has waited %v", i, waited)
			}
			var conn net.Conn
			conn, others[i] = net.Pipe()
			k.lobby.Enter(conn)
		}
		if _, err := others[0].Read(nil); !errors.Is(err, io.EOF) || time.Since(began) != 2*time.Second {
			t.Errorf("after %v the oldest has %v", time.Since(began), err)
		}
	})
}

func TestAHandshakeHasTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, err := Open(Settings{Mode: Permissive}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		conn, served := net.Pipe()
		defer conn.Close()
		go func() { _, _ = conn.Write([]byte{handshakeRecord}) }() // if it fails, so does Accept
		began := time.Now()
		if _, err := k.Accept(t.Context(), served, Classic); !errors.Is(err, ErrRefused) || time.Since(began) != 10*time.Second {
			t.Errorf("it ends after %v, with %v", time.Since(began), err)
		}
	})
}
