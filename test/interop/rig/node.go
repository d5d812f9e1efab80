package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/isolate"
)

// Every node has a host to itself, so all use the same ports.
const (
	BrokerPort = ":10911"
	GRPCPort   = ":8081"
	NamePort   = ":9876"
	peerPort   = ":40911"
	adminURL   = "http://127.0.0.1:8080"
)

// Node is one varve process, and its store.
type Node struct {
	host
	t              *testing.T
	Name           string
	Binary         string // in isolate.WorkDir
	dir            string
	user, password string   // of its operator, if it has authentication
	settings       []string // key=value; of two with one key, the later counts
	admin          *http.Client

	process *exec.Cmd
	exited  chan error // nil unless the node should be running
}

// NewNode prepares a node on a new host, with its files in a directory under parent. It belongs to no group yet.
func NewNode(t *testing.T, name, parent string) *Node {
	t.Helper()
	n := &Node{host: newHost(t), t: t, Name: name, dir: filepath.Join(parent, name), Binary: "varve"}
	n.admin = &http.Client{Transport: &http.Transport{DialContext: n.dial}, Timeout: 10 * time.Second}
	Must(t, os.MkdirAll(n.Store(), 0o755))
	t.Cleanup(func() {
		n.admin.CloseIdleConnections()
		if n.Running() {
			n.Kill()
		}
	})
	return n
}

func (n *Node) String() string { return n.Name }

// Store is the root directory of the store.
func (n *Node) Store() string { return filepath.Join(n.dir, "store") }

// LogPath names the file with the output of all its starts.
func (n *Node) LogPath() string { return filepath.Join(n.dir, "varve.log") }

// Running says whether the node has been started, and not killed or stopped since.
func (n *Node) Running() bool { return n.exited != nil }

// LogIn makes commands and requests carry these credentials.
func (n *Node) LogIn(user, password string) { n.user, n.password = user, password }

// Set adds settings, as key=value, for the next start.
func (n *Node) Set(settings ...string) { n.settings = append(n.settings, settings...) }

// Start does not wait for the node to be ready.
func (n *Node) Start() {
	n.t.Helper()
	log, err := os.OpenFile(n.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	Must(n.t, err)
	defer log.Close()
	args := []string{"serve", "--storePathRootDir=" + n.Store(), "--brokerIP1=" + n.IP, "--replicaId=" + n.Name}
	for _, setting := range n.settings {
		args = append(args, "--"+setting)
	}
	process, exited := n.command(filepath.Join(isolate.WorkDir, n.Binary), args...), make(chan error, 1)
	process.Stdout, process.Stderr = log, log
	Must(n.t, process.Start())
	go func() { exited <- process.Wait() }()
	n.process, n.exited = process, exited
}

// Pid is the id of the process that was last started.
func (n *Node) Pid() int { return n.process.Process.Pid }

// Signal fails the test if the node has ended by itself.
func (n *Node) Signal(signal syscall.Signal) {
	n.t.Helper()
	if err := n.process.Process.Signal(signal); err != nil {
		n.t.Errorf("%s has ended by itself; see %s", n, n.LogPath())
	}
}

// Kill ends the node with SIGKILL.
func (n *Node) Kill() {
	n.t.Helper()
	n.EndWith(syscall.SIGKILL)
}

// EndWith sends a signal that the node does not survive, and waits for its end.
func (n *Node) EndWith(signal syscall.Signal) {
	n.t.Helper()
	n.Signal(signal)
	if err := <-n.exited; err == nil {
		n.t.Errorf("%s exited before it was killed; see %s", n, n.LogPath())
	}
	n.exited = nil
}

// Stop asks the node to hand over and drain, and requires a clean exit.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	Eventually(n.t, func() error {
		if len(n.exited) == 0 {
			return fmt.Errorf("%s has not stopped; see %s", n, n.LogPath())
		}
		return nil
	})
	err := <-n.exited
	if n.exited = nil; err != nil {
		n.t.Fatalf("stopping %s: %v; see %s", n, err, n.LogPath())
	}
}

// Log returns the output of all its starts.
func (n *Node) Log() string {
	n.t.Helper()
	text, err := os.ReadFile(n.LogPath())
	Must(n.t, err)
	return string(text)
}

// Varve runs a command on the node's host, as its operator would.
func (n *Node) Varve(args ...string) ([]byte, error) {
	cmd := n.command(filepath.Join(isolate.WorkDir, n.Binary), args...)
	cmd.Env = append(cmd.Env, "VARVE_USER="+n.user, "VARVE_PASSWORD="+n.password)
	return isolate.Output(cmd)
}

// Insist repeats a command until it succeeds, since a busy machine can cause an election at any time.
func (n *Node) Insist(args ...string) (stdout []byte) {
	n.t.Helper()
	Eventually(n.t, func() (err error) {
		stdout, err = n.Varve(args...)
		return err
	})
	return stdout
}

// Fetch returns an answer from the admin port.
func (n *Node) Fetch(path string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, adminURL+path, nil)
	if err != nil {
		return nil, err
	}
	if n.user != "" {
		request.SetBasicAuth(n.user, n.password)
	}
	response, err := n.admin.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n, err)
	} else if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s answers %s: %s", n, path, response.Status, body)
	}
	return body, nil
}

// Get decodes an answer from the admin port.
func (n *Node) Get(path string, answer any) error {
	body, err := n.Fetch(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

// Ready asks /readyz.
func (n *Node) Ready() error { return n.Get("/readyz", new(any)) }
