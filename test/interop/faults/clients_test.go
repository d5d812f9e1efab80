package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/official"
)

// library is an official client, in a driver process that all tests share.
type library struct {
	name    string
	command official.Command
	*driver.Process
}

var (
	goClient  = &library{name: "go", command: official.Go}
	java4     = &library{name: "java4", command: official.Java4}
	java5     = &library{name: "java5", command: official.Java5}
	libraries = []*library{goClient, java4, java5}
)

// serial numbers handles and message bodies.
var serial atomic.Int64

func startDrivers() (err error) {
	for _, l := range libraries {
		if l.Process, err = l.command.Start(l.name); err != nil {
			return err
		}
	}
	return nil
}

func stopDrivers() (err error) {
	for _, l := range libraries {
		err = errors.Join(err, l.Stop(patience))
	}
	return err
}

// client is a producer or consumer inside a driver.
type client struct {
	library *library
	handle  string
	close   func() // also called when the test ends
}

// open starts a client of the test topic. Unless the options name a consumer group, it is the library's name.
func (g *group) open(l *library, options driver.Options) *client {
	g.t.Helper()
	options.NameServer, options.Group = cmp.Or(options.NameServer, g.Names), cmp.Or(options.Group, l.name)
	options.Topic, options.Filter, options.From = topic, cmp.Or(options.Filter, "*"), driver.FromFirst
	c := &client{library: l}
	eventually(g.t, func() error {
		c.handle = fmt.Sprint(options.Kind, serial.Add(1))
		return c.call(3*patience, "open", options, nil) // The first one loads the library, which a busy machine makes slow.
	})
	c.close = sync.OnceFunc(func() {
		if err := c.call(patience, "close", driver.Args{}, nil); err != nil {
			g.t.Error(err)
		}
	})
	g.t.Cleanup(c.close)
	return c
}

func (c *client) call(limit time.Duration, op string, args, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := c.library.Call(ctx, c.handle, op, args, result); err != nil {
		return fmt.Errorf("%s %s: %w", c.library.name, op, err)
	}
	return nil
}

// repeat runs step, with a pause after each, until stop is called or the test ends. Stop waits for the last step.
func repeat(t *testing.T, pause time.Duration, step func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			step()
			select {
			case <-stopping:
				return
			case <-time.After(pause):
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(stopping)
		<-stopped
	})
	t.Cleanup(stop)
	return stop
}

// delivery is a message as a push consumer got it.
type delivery struct {
	body    string
	at      time.Time
	message driver.Message
}

// consumer is a push consumer that keeps what it is given.
type consumer struct {
	*client
	t    *testing.T
	stop func()

	mu  sync.Mutex
	got []delivery
}

func (g *group) consume(l *library, options driver.Options) *consumer {
	g.t.Helper()
	options.Kind, options.Defaults = "push", true
	c := &consumer{client: g.open(l, options), t: g.t}
	stopTaking := repeat(g.t, 10*time.Millisecond, func() {
		var taken []driver.Message
		if err := c.call(patience, "take", driver.Args{}, &taken); err != nil {
			g.t.Error(err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, message := range taken {
			c.got = append(c.got, delivery{string(message.Body), time.Now(), message})
		}
	})
	c.stop = func() {
		stopTaking()
		c.close()
	}
	return c
}

// consumeWithEach starts a push consumer of every library, each in a group of its own.
func (g *group) consumeWithEach(options driver.Options) (all []*consumer) {
	g.t.Helper()
	for _, l := range libraries {
		all = append(all, g.consume(l, options))
	}
	return all
}

// deliveries returns the times at which each body has been delivered.
func (c *consumer) deliveries() map[string][]time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	times := map[string][]time.Time{}
	for _, d := range c.got {
		times[d.body] = append(times[d.body], d.at)
	}
	return times
}

func (c *consumer) await(bodies []string) {
	c.t.Helper()
	eventually(c.t, func() error {
		got := c.deliveries()
		for _, body := range bodies {
			if got[body] == nil {
				return fmt.Errorf("the %s consumer has %d of %d messages, and lacks %.40q", c.library.name, len(got), len(bodies), body)
			}
		}
		return nil
	})
}

// requireEach requires that each of these bodies was delivered so many times.
func (c *consumer) requireEach(bodies []string, times int) {
	c.t.Helper()
	got := c.deliveries()
	for _, body := range bodies {
		if len(got[body]) != times {
			c.t.Fatalf("the %s consumer was given %.20q %d times, want %d", c.library.name, body, len(got[body]), times)
		}
	}
}
