// Package rig runs groups of real varve processes, each in a network namespace of its own, and harms them.
// Its users run as root inside the namespaces of package isolate.
package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/varvemq/varve/test/interop/isolate"
)

// SwitchAddress is that of the tests' own namespace, which holds a bridge and the clients. Each node and load balancer
// is on a host plugged into it.
const SwitchAddress = "10.77.0.1"

var hostCount atomic.Int32

// MakeSwitch prepares the network, once for all groups.
func MakeSwitch() error {
	// ip keeps its namespaces under /run, and these are to stay out of the machine's.
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting a private /run: %w", err)
	}
	return script(exec.Command("ip", "-batch", "-"),
		"link set lo up",
		"link add name switch address 02:00:00:00:00:01 type bridge", // or its address would change with its ports
		"address add "+SwitchAddress+"/16 dev switch",
		"link set switch up")
}

func script(cmd *exec.Cmd, lines ...string) error {
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	_, err := isolate.Output(cmd)
	return err
}

// host is a network namespace with one address.
type host struct{ namespace, IP string }

func newHost(t *testing.T) host {
	t.Helper()
	n := hostCount.Add(1)
	h := host{fmt.Sprint("host", n), fmt.Sprintf("10.77.%d.%d", 1+n/250, 1+n%250)}
	Must(t, script(exec.Command("ip", "-batch", "-"),
		"netns add "+h.namespace,
		"link add name "+h.namespace+" type veth peer name eth0 netns "+h.namespace,
		"link set "+h.namespace+" master switch up"))
	t.Cleanup(func() { Must(t, script(exec.Command("ip", "-batch", "-"), "netns delete "+h.namespace)) })
	Must(t, script(exec.Command("ip", "-netns", h.namespace, "-batch", "-"),
		"link set lo up", "address add "+h.IP+"/16 dev eth0", "link set eth0 up"))
	Must(t, h.nft("add table ip faults", "add chain ip faults input { type filter hook input priority 0; }"))
	return h
}

// command prepares a program to run on the host. It keeps the process id that it starts with.
func (h host) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command("ip", append([]string{"netns", "exec", h.namespace, program}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // Settings in the caller's environment must not reach it.
	return cmd
}

func (h host) nft(lines ...string) error { return script(h.command("nft", "--file", "-"), lines...) }

// dropFrom silently loses every packet that comes from another host.
func (h host) dropFrom(other host) error {
	return h.nft("add rule ip faults input ip saddr " + other.IP + " drop")
}

func (h host) dropNothing() error { return h.nft("flush chain ip faults input") }

// dial connects from inside the host, which is the only way to its admin port.
func (h host) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	namespace, err := os.Open("/run/netns/" + h.namespace)
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // Never unlocked, so that the thread ends with this goroutine.
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
		}
	}()
	<-done
	return conn, errors.Join(err, namespace.Close())
}
