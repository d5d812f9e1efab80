//go:build stores

package stores

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, place config.Place) blob.Store {
	t.Helper()
	store, err := blob.Open(place, disk.OS())
	check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// eventually repeats a call, as the tier does.
func eventually(t *testing.T, call func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := call(); err != nil; err = call() {
		if errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrShort) || time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

var sample = blobtest.Bytes(5<<20 + 1)

func put(t *testing.T, store blob.Store, name string) {
	t.Helper()
	eventually(t, func() error { return store.Put(t.Context(), name, sample) })
}

func wantSample(t *testing.T, store blob.Store, names ...string) {
	t.Helper()
	for _, name := range names {
		got := make([]byte, len(sample))
		eventually(t, func() error { return store.ReadAt(t.Context(), name, got, 0) })
		if !bytes.Equal(got, sample) {
			t.Fatalf("%s has other bytes than were put", name)
		}
	}
}

func wantRefusal(t *testing.T, place config.Place, cause string) {
	t.Helper()
	if err := open(t, place).Put(t.Context(), "a", sample[:10]); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %s", err, cause)
	}
}

// testServer is what every server goes through.
func testServer(t *testing.T, server *process, place func(string) config.Place) {
	count := 0
	blobtest.Contract(t, func(t *testing.T) blob.Store {
		count++
		return open(t, place(fmt.Sprint("contract/", count)))
	})
	t.Run("a list of several pages", func(t *testing.T) { listPages(t, open(t, place("pages"))) })
	t.Run("a server that hangs", func(t *testing.T) {
		store := open(t, place("hang"))
		put(t, store, "before")
		check(t, server.Freeze())
		blobtest.WantTimeouts(t, store, "before", sample)
		blobtest.WantTimeouts(t, open(t, place("hang")), "before", sample)
		check(t, server.Thaw())
		put(t, store, "after")
		wantSample(t, store, "after")
	})
}

func listPages(t *testing.T, store blob.Store) {
	const writers, each = 7, 143
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() {
			for i := range each {
				if err := store.Put(t.Context(), fmt.Sprint("d/", writer, "-", i), nil); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	seen, visits := map[string]bool{}, 0
	check(t, store.List(t.Context(), "d", func(info blob.Info) error {
		seen[info.Name] = info.Modified.Year() > 2000
		visits++
		return nil
	}))
	if len(seen) != writers*each || visits != len(seen) || !seen["d/0-0"] {
		t.Errorf("%d visits to %d of %d objects; with their times: %v", visits, len(seen), writers*each, seen["d/0-0"])
	}
}

func TestS3(t *testing.T) {
	server, err := StartS3(t.Context(), t.TempDir())
	check(t, err)
	defer server.Stop()
	testServer(t, server.process, server.Place)
	t.Run("a broker", func(t *testing.T) { testBroker(t, server.process, server.Place("broker")) })
	t.Run("refusals", func(t *testing.T) {
		place := server.Place("refused")
		place.SecretKey = "wrong"
		wantRefusal(t, place, "SignatureDoesNotMatch")
		place = server.Place("")
		place.URL = "s3://missing"
		err := open(t, place).List(t.Context(), "", func(blob.Info) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "NoSuchBucket") {
			t.Errorf("listing a missing bucket gave %v", err)
		}
	})
}

func TestHDFS(t *testing.T) {
	settings := t.TempDir()
	t.Setenv("HADOOP_CONF_DIR", settings)
	server, err := StartHDFS(t.Context(), t.TempDir())
	check(t, err)
	defer server.Stop()
	first, second, _ := strings.Cut(server.NameNodes, ",")
	check(t, os.WriteFile(filepath.Join(settings, "hdfs-site.xml"), fmt.Appendf(nil, `<configuration>
		<property><name>dfs.nameservices</name><value>pair</value></property>
		<property><name>dfs.ha.namenodes.pair</name><value>a,b</value></property>
		<property><name>dfs.namenode.rpc-address.pair.a</name><value>%s</value></property>
		<property><name>dfs.namenode.rpc-address.pair.b</name><value>%s</value></property>
	</configuration>`, first, second), 0o600))

	testServer(t, server.process, server.Place)
	t.Run("refusals", func(t *testing.T) {
		wantRefusal(t, config.Place{URL: "hdfs://" + server.NameNodes + "/varve/refused?user=other"}, "permission denied")
		wantRefusal(t, config.Place{URL: "hdfs://" + second + "/varve/refused?user=varve"}, "StandbyException")
		wantRefusal(t, server.Place("striped"), "erasure-coded")
	})
	t.Run("a name node that hangs", func(t *testing.T) {
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer silent.Close()
		store := open(t, config.Place{URL: fmt.Sprintf("hdfs://%s,%s/varve/silent?user=varve", silent.Addr(), first)})
		put(t, store, "a")
		wantSample(t, store, "a")
	})
	t.Run("a broker", func(t *testing.T) {
		testBroker(t, server.process, server.Place("broker"), func() error { return server.FailOver(t.Context()) })
	})
	t.Run("failover", func(t *testing.T) {
		store := open(t, server.Place("failover"))
		var names []string
		for _, change := range []func(context.Context) error{server.FailOver, server.LoseDataNode, server.LoseNameNode} {
			changed := make(chan error, 1)
			go func() { changed <- change(t.Context()) }()
			for done := false; !done; { // puts run through the change, and one follows it
				done = len(changed) > 0
				names = append(names, fmt.Sprint("o", len(names)))
				put(t, store, names[len(names)-1])
				time.Sleep(100 * time.Millisecond)
			}
			check(t, <-changed)
			wantSample(t, store, names...)
		}
		t.Setenv("HADOOP_USER_NAME", "varve")
		byService := open(t, config.Place{URL: "hdfs://pair/varve/failover"})
		wantSample(t, byService, names...)
		put(t, byService, "by-service")
		wantSample(t, store, "by-service")
	})
}
