//go:build linux

package soak

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/isolate"
	"github.com/varvemq/varve/test/interop/rig"
)

// view is the records of each topic in one place.
type view map[string][]record

// readTopic returns all that the leader serves of a topic.
func readTopic(n *rig.Node, topic string) (records []record, err error) {
	printed, err := n.Varve("consume", topic, "--json")
	for lines := json.NewDecoder(bytes.NewReader(printed)); err == nil && lines.More(); {
		var m struct {
			driver.Position
			Body   string
			Stored time.Time
		}
		err = lines.Decode(&m)
		records = append(records, record{m.Position, sumOf([]byte(m.Body)), m.Stored.UnixMilli()})
	}
	return records, err
}

func readQueues(n *rig.Node) (all view, err error) {
	all = view{}
	for _, topic := range topics {
		if all[topic], err = readTopic(n, topic); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// The programs that open a table, by its format. Their arguments are its URL, the endpoint, and the two keys.
var openTable = map[string]string{
	"iceberg": `from pyiceberg.table import StaticTable
rows = StaticTable.from_metadata(%q, {"s3.endpoint": %q, "s3.region": "us-east-1", "s3.access-key-id": %q, "s3.secret-access-key": %q}).scan().to_arrow()`,
	"delta": `from deltalake import DeltaTable
rows = DeltaTable(%q, storage_options={"endpoint": %q, "allow_http": "true", "region": "us-east-1", "access_key_id": %q, "secret_access_key": %q}).to_pyarrow_table()`,
}

const listRows = `
import duckdb
duckdb.sql('SELECT queue_id AS queue, queue_offset AS "offset", md5(body) AS sum, epoch_ms(store_time) AS storedMs FROM rows')`

// readArchive has PyIceberg or deltalake read the tables' files from the bucket, with no help from the broker.
func (s *site) readArchive() view {
	scripts, err := filepath.Abs(filepath.Join(isolate.Repository, "test/lake/python"))
	must(s.t, err)
	python, err := exec.LookPath("python") // It finds its packages by its own path.
	must(s.t, err)
	all, place := view{}, s.bucket.archive
	for _, topic := range topics {
		program, err := json.Marshal(fmt.Sprintf(openTable[s.format], place.URL+"/"+topic, place.Endpoint, place.AccessKey, place.SecretKey) + listRows)
		must(s.t, err)
		eventually(s.t, func() error {
			session := exec.Command(python, "-m", "session")
			session.Stdin = strings.NewReader(string(program) + "\n")
			session.Env = []string{"HOME=" + s.Dir, "PYTHONPATH=" + scripts, "PYTHONPYCACHEPREFIX=" + s.file("pycache"), "AWS_EC2_METADATA_DISABLED=true"}
			printed, err := isolate.Output(session)
			var answer struct {
				Rows  []record
				Error string
			}
			if err != nil {
				return err
			} else if err := json.Unmarshal(printed, &answer); err != nil || answer.Error != "" {
				return fmt.Errorf("reading the table of %s: %s %w", topic, answer.Error, err)
			}
			all[topic] = slices.SortedFunc(slices.Values(answer.Rows), inOrder)
			return nil
		})
	}
	return all
}

// restore makes a lone broker, on a new host, from nothing but the bucket.
func (s *site) restore() *rig.Node {
	n := rig.NewNode(s.t, "restored", s.Dir)
	settings := append(s.bucket.tierSettings(), "archiveUrl=off", "mappedFileSizeCommitLog=8MB", "diskReserveBytes=16MB")
	args := []string{"restore", "--storePathRootDir=" + n.Store()}
	for _, setting := range settings {
		args = append(args, "--"+setting)
	}
	n.Insist(args...)
	n.Set(settings...)
	n.Start()
	eventually(s.t, n.Ready)
	return n
}
