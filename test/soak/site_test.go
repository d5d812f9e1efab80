//go:build linux

package soak

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/varvemq/varve/test/interop/isolate"
	"github.com/varvemq/varve/test/interop/rig"
)

// The topics. All are archived, so the archive is the one place that has every message.
const (
	orders  = "orders" // plain sends, batches, timers and transactions
	steps   = "steps"  // ordered sends
	chores  = "chores" // what consumers fail on
	prices  = "prices" // compacted
	clicks  = "clicks" // with a short retention
	queues  = 4
	shortMs = 20_000 // that retention, and how long a deletion from prices stays
)

var topics = []string{orders, steps, chores, prices, clicks}

// The users, which all have one password.
const (
	operator    = "operator"
	application = "application"
	onlooker    = "onlooker" // may read orders, but not send to it
	password    = "the-password-of-the-soak"
)

// hurried makes what takes hours by default happen many times a minute.
var hurried = []string{
	"mappedFileSizeCommitLog=2MB", "checkpointInterval=5s", "cleanResourceInterval=2s", "scrubInterval=30s",
	"hotReservedTime=10s", "coldReservedTime=30s", "compactionScheduleInterval=10s",
	"tieredStoreGroupCommitTimeout=3s", "tieredStoreRequestTimeout=5s", "tieredStoreManifestInterval=10s", "tieredStoreScrubInterval=5m",
	"archiveCommitInterval=5s", "archiveVerifyInterval=1m", "archiveRequestTimeout=10s", "archiveSnapshotReservedTime=2m",
	"messageDelayLevel=1s 2s 3s 4s 5s", "defaultInvisibleTimeMills=10s",
	"transactionTimeOut=2s", "transactionCheckInterval=2s", "transactionCheckMax=1000",
}

const makeCertificates = `key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
openssl req -x509 $key -subj /CN=node -keyout node.key -out node.pem -CA ca.pem -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext subjectAltName="$0"`

const ordersSchema = `{"type": "object", "properties": {"id": {"type": "integer"}, "text": {"type": "string"}}}`

// site is the group, with its volumes, load balancer and bucket.
type site struct {
	*rig.Group
	t       *testing.T
	bucket  *bucket
	format  string // of the archive
	grpc    string // the load balancer's address for that protocol
	volumes map[*rig.Node]volume
	// survivor is never killed, so that whatever it leaks adds up over the whole run.
	survivor *rig.Node
}

func newSite(t *testing.T) *site {
	s := &site{t: t, bucket: startBucket(t), format: []string{"delta", "iceberg"}[*seedFlag%2], volumes: map[*rig.Node]volume{}}
	s.Group = rig.NewGroup(t, 3, hurried...)
	s.survivor = pick(seeded("survivor"), s.Nodes)
	s.AddBalancer()
	balancer, _, err := net.SplitHostPort(s.Stable)
	must(t, err)
	s.grpc = balancer + rig.GRPCPort

	names := "IP:" + balancer
	for _, n := range s.Nodes {
		names += ",IP:" + n.IP
		s.volumes[n] = mountVolume(t, n.Store())
		n.LogIn(operator, password)
	}
	openssl := exec.Command("sh", "-ec", makeCertificates, names)
	openssl.Dir = s.Dir
	_, err = isolate.Output(openssl)
	must(t, err)
	must(t, os.Mkdir(s.file("schemas"), 0o755))
	must(t, os.WriteFile(s.file("schemas/orders.json"), []byte(ordersSchema), 0o644))
	s.Set(s.bucket.tierSettings()...)
	s.Set("authenticationEnabled=true", "authorizationEnabled=true", fmt.Sprintf(`initAuthenticationUser={"username":%q,"password":%q}`, operator, password),
		"tls.enable=true", "tls.server.certPath="+s.file("node.pem"), "tls.server.keyPath="+s.file("node.key"), "tls.server.trustCertPath="+s.file("ca.pem"),
		"archiveUrl="+s.bucket.archive.URL, "archiveTopics=*", "archiveFormat="+s.format, "archiveSchemaDir="+s.file("schemas"))
	if *leakFlag {
		s.plantLeak()
	}
	s.Revive()
	s.furnish(s.AwaitWhole())
	s.startDrivers()
	return s
}

func (s *site) file(name string) string { return filepath.Join(s.Dir, name) }

// furnish creates the topics, users and rules.
func (s *site) furnish(n *rig.Node) {
	attributes := map[string][]string{
		prices: {"--attribute", "cleanup.policy=compact", "--attribute", fmt.Sprint("delete.retention.ms=", shortMs)},
		clicks: {"--attribute", fmt.Sprint("retention.ms=", shortMs)},
	}
	must(s.t, os.WriteFile(s.file("password"), []byte(password), 0o600))
	for _, user := range []string{application, onlooker} {
		n.Insist("user", "create", user, "--new-password-file", s.file("password"))
	}
	for _, topic := range topics {
		n.Insist(append([]string{"topic", "create", topic, "--queues", strconv.Itoa(queues)}, attributes[topic]...)...)
		n.Insist("acl", "allow", application, "Topic:"+topic, "Pub,Sub")
	}
	n.Insist("acl", "allow", application, "Group:*", "Sub")
	n.Insist("acl", "allow", onlooker, "Topic:"+orders, "Sub")
}

// ask decodes an answer of the leader's admin port.
func (s *site) ask(path string, answer any) error { return s.survivor.Get("/api/v1"+path, answer) }
