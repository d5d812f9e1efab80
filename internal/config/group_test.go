package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

const (
	trio = "replicaPeers=n0-127.0.0.1:1;n1-127.0.0.1:2;n2-127.0.0.1:3\nreplicaId=n1\n"
	pair = "replicaPeers=primary-127.0.0.1:1;backup-127.0.0.2:2\n"
	far  = "replicaPeers=n0-192.0.2.1:1;n1-192.0.2.2:1;n2-192.0.2.3:1\nreplicaSecret=0123456789abcdef\n"
)

func mustLoad(t *testing.T, file string) result {
	t.Helper()
	r := load(t, file, Sources{})
	if r.err != "" {
		t.Fatalf("%q: refused: %s", file, r.err)
	}
	return r
}

func TestPeerIsSplitIntoNameAndAddress(t *testing.T) {
	for text, want := range map[string]string{
		"n0-LocalHost:040911":           "n0=127.0.0.1:40911",
		"n0-ip-10-0-0-1.ec2.internal:1": "n0=ip-10-0-0-1.ec2.internal:1",
		"Broker-a-192.0.2.1:1":          "Broker-a=192.0.2.1:1",
		"node-1-[2001:DB8:0::1]:1":      "node-1=[2001:db8::1]:1",
		"node-1-localhost:1":            "node-1=127.0.0.1:1",
		" node-1=mq-1.example:1 ":       "node-1=mq-1.example:1",
	} {
		if p, err := ParsePeer(text); err != nil || formatPeers([]Peer{p}) != want {
			t.Errorf("%q: got %v, %v; want %s", text, p, err, want)
		}
	}
	for _, text := range []string{
		"", "192.0.2.1:1", "-host:1", "n0-host", "n0-host:0", "n0-host:65536", "n0-:1", "n0-::1:1", "n0-0.0.0.0:1",
		"n0-192.0.2.300:1", "n/0-host:1", "n0-a:1;n1-b:1",
	} {
		if p, err := ParsePeer(text); err == nil {
			t.Errorf("%q: taken for %v", text, p)
		}
	}
}

func TestNoPeerIsLostToPunctuation(t *testing.T) {
	want := mustLoad(t, trio).config
	for _, list := range []string{
		"n2-@:3;n0-@:1;n1-@:2;", "n0-@:1 ; n1-@:2 ; n2-@:3 # all", "n0-@:1, n1-@:2 n2 - @ : 3", "n0-@：1；n1-@:2；n2-@:3",
		`"n0-@:1;n1-@:2;n2-@:3"`, `"n0-@:1" ; "n1-@:2";"n2-@:3"`, "n0=@:1;\\\n  n1=@:2 ; \\\n  n2=@:3\\",
	} {
		file := "dLegerPeers=" + strings.ReplaceAll(list, "@", "localhost") + "\ndLegerSelfId=n1"
		if r := mustLoad(t, file); !reflect.DeepEqual(r.config, want) || len(r.warnings) > 0 {
			t.Errorf("%q: got %v, %q", list, r.config.Peers, r.warnings)
		}
	}
}

func TestDLedgerFilesLoad(t *testing.T) {
	want := mustLoad(t, trio).config
	for _, rest := range []string{"brokerId=-1", "brokerId=1\nbrokerRole=SLAVE", "brokerRole=ASYNC_MASTER\nbrokerId=0"} {
		r := mustLoad(t, trio+"enableDLegerCommitLog=true\ndLegerGroup=RaftNode00\n"+rest)
		noted := strings.Contains(r.allText(), "picks the mode only in a pair")
		if !reflect.DeepEqual(r.config, want) || len(r.warnings) > 0 || noted != strings.Contains(rest, keyRole) {
			t.Errorf("%q: got %+v\n%s", rest, r.config, r.allText())
		}
	}
}

func TestBothNodesOfAPairAgree(t *testing.T) {
	for voter, sides := range map[string][][2]string{
		"primary": {
			{"brokerRole=SYNC_MASTER", "brokerRole=SLAVE"},
			{"brokerId=0", "brokerId=1"},
			{"replicaId=primary", "replicaId=backup\nbrokerRole=SLAVE"},
		},
		"backup": {
			{"replicaId=backup\nbrokerId=0", "replicaId=primary\nbrokerId=1"},
			{"brokerIP1=127.0.0.2\nbrokerId=0", "brokerIP1=127.0.0.1\nbrokerId=1"},
			{"replicaNonVoters=primary\nbrokerId=0", "replicaNonVoters=primary\nbrokerId=1"},
			{"replicaNonVoters=primary\nreplicaId=backup", "replicaNonVoters=primary\nreplicaId=primary\nbrokerRole=SYNC_MASTER"},
		},
	} {
		want := []Peer{{"backup", "127.0.0.2:2", voter != "backup"}, {"primary", "127.0.0.1:1", voter != "primary"}}
		for _, files := range sides {
			for i, file := range files {
				if c := mustLoad(t, pair+file).config; !reflect.DeepEqual(c.Peers, want) || (c.ReplicaName == voter) != (i == 0) {
					t.Errorf("%q: is %s of %v", file, c.ReplicaName, c.Peers)
				}
			}
		}
	}
}

func TestModeIsNeverWeakerThanPromised(t *testing.T) {
	for _, c := range []struct {
		file     string
		ack      AckMode
		inSync   int
		warnings []string
	}{
		{pair + "brokerRole=SYNC_MASTER", AckQuorum, 1, nil},
		{pair + "brokerRole=ASYNC_MASTER", AckLeader, 1, nil},
		{pair + "brokerRole=SLAVE\nreplicaAck=leader", AckLeader, 1, nil},
		{pair + "brokerId=0", AckQuorum, 1, nil},
		{pair + "brokerRole=SYNC_MASTER\nreplicaAck=leader", AckQuorum, 1, []string{"brokerRole decides"}},
		{pair + "brokerRole=SYNC_MASTER\ninSyncReplicas=2\ntotalReplicas=2\nallAckInSyncStateSet=true", AckQuorum, 2, nil},
		{pair + "brokerRole=ASYNC_MASTER\ninSyncReplicas=2", AckLeader, 1, []string{"waits for no copy"}},
		{trio + "brokerRole=ASYNC_MASTER", AckQuorum, 1, nil},
		{trio + "brokerRole=SYNC_MASTER\nreplicaAck=leader\nminInSyncReplicas=2", AckLeader, 2, nil},
		{trio + "inSyncReplicas=3\nminInSyncReplicas=2", AckQuorum, 3, nil},
		{trio + "inSyncReplicas=2\nminInSyncReplicas=3", AckQuorum, 3, nil},
		{trio + "inSyncReplicas=3\nminInSyncReplicas=2\nenableAutoInSyncReplicas=true", AckAll, 2, []string{"makes replicaAck all"}},
		{trio + "allAckInSyncStateSet=true", AckAll, 1, []string{"makes replicaAck all"}},
		{"replicaAck=all\nreplicaSecret=0123456789abcdef\nreplicaId=n0", AckAll, 1, nil},
	} {
		r := mustLoad(t, c.file)
		if r.config.Ack != c.ack || r.config.InSyncMin != c.inSync {
			t.Errorf("%q: got %s and %d", c.file, r.config.Ack, r.config.InSyncMin)
		}
		wantLines(t, r.warnings, c.warnings...)
	}
}

func TestImpossibleGroupsAreRefusedWithTheCause(t *testing.T) {
	for file, want := range map[string]string{
		"brokerRole=slave": "SLAVE needs peers", "brokerId=1": "needs peers", "inSyncReplicas=2": "needs peers",
		"minInSyncReplicas=2": "needs peers", "enableControllerMode=true": "needs peers", "replicaNonVoters=n2": "needs peers",
		"enableDLegerCommitLog=true\nreplicaPeers=": "needs peers", "haMasterAddress=127.0.0.1:1": "needs peers",

		"replicaPeers=n0-localhost:1;\n  n1-localhost:2;n2-localhost:3": "looks like a peer",
		"replicaPeers=n0=localhost:1;\n  n1=localhost:2":                "looks like a peer",
		"replicaPeers=node-1-a:1;node-2-b:1":                            "write name=host:port",
		"replicaPeers=n0-localhost:1;n1-127.0.0.1:1":                    "both at 127.0.0.1:1",
		"replicaPeers=" + strings.Repeat("n-a:1;", PeersMax+1):          "the limit is 9",
		"replicaPeers=n0-a.example:1":                                   "needs the same replicaSecret",
		"replicaPeers=n0-a.example:1\nreplicaSecret=short":              "shorter than 16 bytes",
		"replicaPeers=n0-localhost:9876":                                "port 9876 is also namesrvListenPort",
		"namesrvAddr=names.example":                                     "is not host:port",
		"brokerStableAddress=0.0.0.0:1":                                 "not an address that others can dial",
		far:                                                             "set replicaId to one of n0, n1, n2",
		pair:                                                            "set replicaId",
		pair + "replicaId=N0":                                           `"N0" is not in replicaPeers`,
		pair + "replicaId=backup\nreplicaNonVoters=backup,primary":      "has 0 voters",
		pair + "replicaId=backup\nreplicaNonVoters=primary\nbrokerId=1": "the only voter",
		trio + "replicaNonVoters=n2":                                    "has 2 voters",
		trio + "replicaNonVoters=n0 ; n3":                               `"n3" is not in replicaPeers`,
		trio + "minInSyncReplicas=4":                                    "more than the number of nodes",
		trio + "inSyncReplicas=4":                                       "more than the number of nodes",
		trio + "totalReplicas=4":                                        "more than the number of nodes",
		trio + "inSyncReplicas=2\nreplicaAck=leader":                    "remove one of the two",
		trio + "allAckInSyncStateSet=true\nreplicaAck=leader":           "remove one of the two",
		trio + "brokerRole=MASTER":                                      "is not one of",
		trio + "listenPort=2":                                           "port 2 is also listenPort",
	} {
		load(t, file, Sources{}).wantErrors(t, want)
	}
}

func TestDoubtfulGroupsGetAWarning(t *testing.T) {
	for file, want := range map[string][]string{
		far + "replicaId=n0": {"clients are sent to 127.0.0.1"},
		far + "replicaId=n0\nbrokerStableAddress=localhost:1":   {"clients are sent to 127.0.0.1"},
		far + "brokerIP1=192.0.2.2":                             {"opens the client ports"},
		pair + "replicaId=backup":                               {"primary needs brokerRole=SLAVE"},
		trio + "enableControllerMode=true\nhaMasterAddress=a:1": {"has no effect", "has no effect"},
		trio + "enableDLegerCommitLog=false":                    {"does not turn replication off"},
	} {
		wantLines(t, mustLoad(t, file).warnings, want...)
	}
}

func TestDumpsLeaveTheSecretOut(t *testing.T) {
	c := mustLoad(t, far+"replicaId=n0").config
	if dump, err := json.Marshal(c); err != nil || strings.Contains(string(dump), c.ReplicaSecret) {
		t.Errorf("got %s, %v", dump, err)
	}
}

func TestOnlyOneThreeOrFiveNodesVote(t *testing.T) {
	peers := "replicaId=n0\nreplicaPeers=n0-localhost:1;n1-localhost:2;n2-localhost:3"
	for voters := 4; voters <= 7; voters++ {
		if peers += fmt.Sprintf(";n%d-localhost:%d", voters-1, voters); voters == 5 {
			mustLoad(t, peers)
		} else {
			load(t, peers, Sources{}).wantErrors(t, fmt.Sprintf("has %d voters", voters))
		}
	}
}
