//go:build linux

// Package sdk runs RocketMQ's official gRPC SDKs against the real varve binary. Start it with ./run, which installs them.
//
// The tests have a network namespace of their own, with only loopback: the Python SDK learns its address by
// asking the kernel for a route to a public host, and has no setting against that.
package sdk

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/isolate"
	"github.com/varvemq/varve/test/interop/official"
)

const (
	// patience bounds every wait. An SDK may need several of its own time-outs in a row.
	patience = 2 * time.Minute
	// quiet is how long a test watches for something that must not happen.
	quiet = time.Second
)

// library is the driver process of one client library.
type library struct {
	name    string
	tls     bool // its default
	command official.Command
	process *driver.Process
	opening sync.Mutex // Clients start one at a time, since a crowd would miss the fixed time-outs of an SDK's start.
}

// The versions are in java/pom.xml, python/requirements.txt and node/package.json.
var (
	java    = &library{name: "java", tls: true, command: official.JavaSDK}
	python  = &library{name: "python", command: official.Python}
	nodeJS  = &library{name: "node", command: official.Node}
	classic = &library{name: "classic", command: official.Go}

	sdks = []*library{java, python, nodeJS}
)

// shared is the broker of every scenario that does not harm it.
var shared *node

func TestMain(m *testing.M) {
	isolate.Repository = "../.."
	isolate.Main(func() (err error) {
		if _, err := isolate.Output(exec.Command("ip", "link", "set", "lo", "up")); err != nil {
			return err
		}
		for _, l := range append([]*library{classic}, sdks...) {
			if l.process, err = l.command.Start(l.name); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, l.stop()) }()
		}
		nodes, err := startGroup(1)
		if err != nil {
			return err
		}
		shared = nodes[0]
		if m.Run() != 0 {
			return errors.New("tests failed")
		}
		return nil
	})
}

// stop reports a driver that did not last the whole run.
func (l *library) stop() error {
	if err := l.process.Stop(patience); err != nil {
		return fmt.Errorf("the %s driver: %w", l.name, err)
	}
	return nil
}

// retry repeats check until it returns nil or patience ends.
func retry(check func() error) (err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if err = check(); err == nil {
			return nil
		}
	}
	return fmt.Errorf("after %v: %w", patience, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
