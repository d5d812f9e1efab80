//go:build linux

package main

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/auth"
)

const statusTimeout = 5 * time.Second

type varve struct {
	shape   layout
	label   string
	version string
	binary  string
	args    []string
	user    auth.Credentials // whom the load comes from, if it is signed
	// launcher, if set, is a command that is given the binary and its arguments, and becomes it.
	launcher []string
}

// newVarve returns the build of the working tree.
func newVarve(ctx context.Context, opts options, work workspace, l layout) varve {
	// Go does not stamp a revision in every kind of checkout.
	revision, _ := output(exec.CommandContext(ctx, "git", "describe", "--always", "--dirty"))
	label := map[layout]string{lone: "Varve", group: "Varve group", pair: "Varve pair"}[l]
	return varve{shape: l, label: label, version: revision, binary: work.varveBinary(opts), args: opts.varveArgs}
}

func (v varve) name() string   { return v.label }
func (v varve) layout() layout { return v.shape }

func (v varve) waitsForSync() bool { return !slices.Contains(v.args, "--flushDiskType=ASYNC_FLUSH") }

func (v varve) waitsForFollower() bool { return !slices.Contains(v.args, "--replicaAck=leader") }

func (v varve) describe() (string, error) {
	info, err := buildinfo.ReadFile(v.binary)
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("%s, %s; %s", cmp.Or(v.version, info.Main.Version), info.GoVersion, v.shape.describeSettings(v.settings))
	if v.shape != lone && len(v.args) == 0 {
		text += ". It answers once two nodes have synced a message"
	}
	return text, nil
}

// settings are the ones that bear on speed or safety.
func (v varve) settings(node int) []string {
	var settings []string
	switch {
	case v.shape == lone:
		settings = []string{"--flushDiskType=SYNC_FLUSH"}
	case v.shape == pair && node == 0:
		settings = []string{"--brokerRole=SYNC_MASTER", "--brokerId=0"}
	case v.shape == pair:
		settings = []string{"--brokerRole=SLAVE", "--brokerId=1"}
	}
	return append(settings, v.args...)
}

func (v varve) launch(_ context.Context, d *deployment) error {
	for node := range v.shape.nodes {
		if err := v.startNode(d, node); err != nil {
			return err
		}
	}
	return nil
}

func (v varve) startNode(d *deployment, node int) error {
	args := []string{"serve"}
	if v.shape != lone {
		args = append(args, "--replicaPeers="+v.shape.peers(), "--replicaId="+nodeName(node), "--storePathRootDir="+nodeName(node))
	}
	if node > 0 {
		args = append(args,
			"--listenPort="+strconv.Itoa(brokerPort(node)), "--namesrvListenPort="+strconv.Itoa(nameServerPort+node),
			"--adminListenPort="+strconv.Itoa(adminPort(node)), "--grpcServerPort="+strconv.Itoa(grpcPort(node)))
	}
	command := slices.Concat(v.launcher, []string{v.binary}, args, v.settings(node))
	return d.start(nodeName(node), command[0], command[1:]...)
}

func (v varve) findLeader(ctx context.Context) (int, error) {
	leader, err := routedLeader(ctx, 1)
	if err != nil || v.shape == lone {
		return leader, err
	}
	for node := range v.shape.nodes {
		if err := askAdmin(ctx, node, "/readyz", nil); err != nil {
			return 0, err
		}
	}
	status, err := readGroupStatus(ctx, leader)
	if err != nil {
		return 0, err
	}
	if !isWhole(status, nodeName(leader), v.shape.nodes) {
		return 0, fmt.Errorf("the group is not whole: %+v", status)
	}
	return leader, nil
}

// checkFollower compares positions in the log: asked for a count, a follower would pass the question to its leader.
func (v varve) checkFollower(ctx context.Context, node int, _ map[string]tally) error {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	status, err := readGroupStatus(ctx, node)
	target := applied(status, status.Leader)
	if err == nil && target == 0 {
		return fmt.Errorf("no leader has applied anything: %+v", status)
	}
	for err == nil && applied(status, nodeName(node)) < target {
		if sleep(ctx, pollInterval) != nil {
			return fmt.Errorf("it has applied entry %d, and the leader %d", applied(status, nodeName(node)), target)
		}
		status, err = readGroupStatus(ctx, node)
	}
	return err
}

func isWhole(status admin.Cluster, leader string, nodes int) bool {
	return status.Leader == leader && len(status.Members) == nodes && !slices.ContainsFunc(status.Members, func(m admin.Replica) bool {
		return !m.Alive || !m.InSync || m.Role == admin.RoleJoining || m.Role == admin.RoleExpected
	})
}

func applied(status admin.Cluster, name string) uint64 {
	if m := status.Member(name); m != nil {
		return m.Applied
	}
	return 0
}

func readGroupStatus(ctx context.Context, node int) (status admin.Cluster, err error) {
	err = askAdmin(ctx, node, "/api/v1/cluster", &status)
	return status, err
}

// askAdmin decodes the answer into result, unless that is nil.
func askAdmin(ctx context.Context, node int, path string, result any) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+loopback(adminPort(node))+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s of %s answered %s", path, nodeName(node), response.Status)
	}
	if result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}
