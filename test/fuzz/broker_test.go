package fuzz

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

// usesMax keeps what the inputs store from piling up.
const usesMax = 2000

// broker has the topic orders, a message in it and the group billing. Its disk and its ports are in memory, and it has
// no peer, tier, archive or other name service. An input chooses among a target's seeds for its code, route or call,
// so it cannot become one of the requests that would give the broker an address to reach.
type broker struct {
	node.Addresses
	classic    *wire.Client
	web, calls *http.Transport // for the admin API, and for gRPC
	uses       int
	logged     atomic.Pointer[string] // an error, which no request should cause
	stop       func() error
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sharedBroker returns what gives each execution a broker.
func sharedBroker(f *testing.F) func(*testing.T) *broker {
	var b *broker
	f.Cleanup(func() {
		if b != nil {
			ok(f, b.stop())
		}
	})
	return func(t *testing.T) *broker {
		if b != nil && b.uses == usesMax {
			old := b
			b = nil
			ok(t, old.stop())
		}
		if b == nil {
			b = startBroker(t)
		}
		b.uses++
		t.Cleanup(func() {
			if text := b.logged.Swap(nil); text != nil {
				t.Errorf("the broker logs %s", *text)
			}
		})
		return b
	}
}

// Write takes the broker's log.
func (b *broker) Write(line []byte) (int, error) {
	b.logged.Store(new(string(line)))
	return len(line), nil
}

func startBroker(t *testing.T) *broker {
	c := config.Default()
	c.RootDir, c.SegmentBytes, c.QueuesMax = "/store", 1<<20, 1000
	pipes, ready, ended := new(nodetest.Pipes), make(chan node.Addresses, 1), make(chan error, 1)
	b := &broker{web: &http.Transport{DialContext: pipes.Dial}, calls: &http.Transport{DialContext: pipes.Dial, Protocols: new(http.Protocols)}}
	b.calls.Protocols.SetUnencryptedHTTP2(true)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		ended <- node.Run(ctx, node.Options{
			Config: c, FS: simdisk.New(1), Listen: pipes.Listen, Ready: func(at node.Addresses) { ready <- at },
			Logger: slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelError})),
		})
	}()
	select {
	case b.Addresses = <-ready:
	case err := <-ended:
		cancel()
		t.Fatal(err)
	}
	b.stop = func() error {
		_ = b.classic.Close() // it has no failure
		b.web.CloseIdleConnections()
		b.calls.CloseIdleConnections()
		cancel()
		return <-ended
	}
	conn, err := pipes.Dial(ctx, "tcp", b.Broker)
	ok(t, err)
	b.classic = wire.NewClient(conn, func(f *wire.Frame) {
		if !f.IsOneway() { // else the request that caused it would wait for seconds
			_, _ = conn.Write(wire.Request{Code: wire.Success}.Append(nil, f.Opaque, wire.FlagResponse)) // that request reports a failure
		}
	})
	for _, r := range []wire.Request{
		{Code: wire.CodePutTopic, Fields: fieldsOf("topic=orders&readQueueNums=2&writeQueueNums=2&perm=6")},
		{Code: wire.CodePutGroup, Body: []byte(`{"groupName":"billing"}`)},
		{Code: wire.CodeSend, Fields: fieldsOf("topic=orders&queueId=0&properties=KEYS\x01k"), Body: []byte("first")},
	} {
		if answer, err := b.classic.Call(ctx, r); err != nil || answer.Code != wire.Success {
			t.Fatal(answer.Remark, err)
		}
	}
	return b
}

// fieldsOf reads name=value&name=value, in which nothing is escaped.
func fieldsOf(text string) map[string]string {
	fields := map[string]string{}
	for pair := range strings.SplitSeq(text, "&") {
		if name, value, _ := strings.Cut(pair, "="); name != "" && len(name) < 100 && len(fields) < wire.FieldsMax {
			fields[name] = value
		}
	}
	return fields
}
