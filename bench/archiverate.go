//go:build linux

package main

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/loadgen"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/wire"
)

const (
	formatIceberg = "iceberg"
	formatDelta   = "delta"
	batchMessages = 250
	archiveTime   = 2 * time.Minute // at most, for a backlog
)

//go:embed archiveevent.json
var eventSchema []byte

// backlogShape is how a backlog is spread, and what is made of it.
type backlogShape struct {
	format             string
	topics, partitions int // partitions in each topic
	typed              bool
}

var backlogShapes = []struct {
	name string
	backlogShape
}{
	{"Iceberg", backlogShape{formatIceberg, 1, 1, false}},
	{"Delta", backlogShape{formatDelta, 1, 1, false}},
	{"Iceberg, 200 topics", backlogShape{formatIceberg, 200, 1, false}},
	{"Iceberg, 200 partitions", backlogShape{formatIceberg, 1, 200, false}},
	{"Iceberg, 50 topics of 40 partitions", backlogShape{formatIceberg, 50, 40, false}},
	{"Iceberg, with all 26 fields of the bodies as columns", backlogShape{formatIceberg, 1, 1, true}},
}

var archiveRateTable = table{"Archiving a backlog, and verifying it", []string{
	"Tables", "Archived/s a core", "Archived/s", "Peak anonymous memory, MiB", "Verified/s a core", "Verified/s", "Peak while verifying, MiB",
	"Data files", "Stored bytes/message",
}}

// archived is one backlog's way into tables, which lie under dir until the run ends.
type archived struct {
	writing, verifying figure
	files, bytes       int64
	dir                string
}

func (f figure) perCore() float64 { return 1e6 / f.cpuMicros() }

func backlogTopic(i int) string { return fmt.Sprintf("events_%03d", i) }

func (a *archiveSuite) measureRates(ctx context.Context) (rows [][]string, err error) {
	for _, shape := range backlogShapes {
		runs, err := a.archiveRounds(ctx, shape.name, shape.backlogShape, 1)
		if err != nil {
			return rows, err
		}
		r, row := runs[0], []string{shape.name}
		for _, f := range []figure{r.writing, r.verifying} {
			row = append(row, "**"+formatNumber(f.perCore())+"**", formatNumber(f.rate()), formatMebibytes(f.peakAnon))
		}
		rows = append(rows, append(row, formatCount(r.files), formatCount(r.bytes/r.writing.messages)))
	}
	return rows, nil
}

// archiveRounds returns so many runs of a shape, those that an earlier phase made included.
func (a *archiveSuite) archiveRounds(ctx context.Context, name string, shape backlogShape, rounds int) ([]archived, error) {
	for len(a.measured[shape]) < rounds {
		r, err := a.archiveBacklog(ctx, name, shape)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		a.measured[shape] = append(a.measured[shape], r)
	}
	return a.measured[shape], nil
}

// archiveBacklog restarts the broker once it has the messages, so that the memory is not that of taking them.
func (a *archiveSuite) archiveBacklog(ctx context.Context, name string, shape backlogShape) (r archived, err error) {
	if r.dir, err = os.MkdirTemp(string(a.work), "lake-"); err != nil {
		return r, err
	}
	settings := []string{"--archiveUrl=" + r.dir, "--archiveFormat=" + shape.format, promptCommits, noVerifying}
	if shape.partitions > 1 {
		settings = append(settings, "--archivePartition=day+tag")
	}
	attributes := map[string]*string{"archive": new("true")}
	if shape.typed {
		settings, attributes["archive.schema"] = append(settings, "--archiveSchemaDir="+string(a.work)), new("event.json")
		if err := os.WriteFile(filepath.Join(string(a.work), "event.json"), eventSchema, 0o600); err != nil {
			return r, err
		}
	}
	each := max(a.opts.shrunk(archiveMessages)/int64(shape.topics), 1)
	count, v := each*int64(shape.topics), a.varve(ctx, settings...)
	err = withStation(ctx, a.opts, a.work, v, 0, func(s *station) error {
		if err := a.fillBacklog(ctx, shape, each); err != nil {
			return err
		}
		if err := s.shutDown(ctx, s.find(nodeName(0))); err != nil {
			return err
		}
		a.admin.Close()
		if err := errors.Join(v.launch(ctx, s.deployment), s.awaitReady(ctx), s.awaitQuiet(ctx)); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, archiveTime)
		defer cancel()
		used, err := s.record(ctx, "Archive, "+name, func() error {
			for i := range shape.topics {
				if _, err := a.admin.UpdateTopic(ctx, backlogTopic(i), admin.TopicSettings{Attributes: attributes}); err != nil {
					return err
				}
			}
			return a.awaitArchived(ctx, count, shape.topics)
		})
		if r.writing = (figure{messages: count, span: used.elapsed, usage: used}); err != nil {
			return err
		}
		if r.bytes, err = dataBytes(r.dir); err != nil {
			return err
		}
		if err := s.awaitQuiet(ctx); err != nil {
			return err
		}
		used, err = s.record(ctx, "Verify, "+name, func() (err error) {
			r.files, err = a.verify(ctx, count)
			return err
		})
		r.verifying = figure{messages: count, span: used.elapsed, usage: used}
		return err
	})
	if err == nil {
		log.Printf("  %s: %.1f µs a message to archive, and %.1f to verify", name, r.writing.cpuMicros(), r.verifying.cpuMicros())
	}
	return r, err
}

// fillBacklog sends batches, in which the messages take the partitions in turn.
func (a *archiveSuite) fillBacklog(ctx context.Context, shape backlogShape, each int64) error {
	client, err := wire.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	var serial int64
	var item message.BatchItem
	var batch []byte
	random := rand.New(rand.NewPCG(eventSeed, 0))
	for i := range shape.topics {
		if err := loadgen.CreateTopic(ctx, address, backlogTopic(i), queues); err != nil {
			return err
		}
		for sent := int64(0); sent < each; sent += batchMessages {
			batch = batch[:0]
			for range min(batchMessages, each-sent) {
				id := message.AppendHex(nil, binary.BigEndian.AppendUint64([]byte("a sender"), uint64(serial)))
				item.Body = a.events.Append(item.Body[:0], serial)
				item.Properties = message.Properties{}.With(message.PropertyUniqueKey, string(id), "WAIT", "true",
					message.PropertyKeys, fmt.Sprint("order-", random.Uint32()), message.PropertyTags, fmt.Sprint("line-", serial%int64(shape.partitions)))
				batch, serial = item.Append(batch), serial+1
			}
			answer, err := client.Call(ctx, wire.Request{Code: wire.CodeSendBatch, Body: batch, Fields: map[string]string{
				"a": loadgen.Group, "b": backlogTopic(i), "c": "TBW102", "d": "4", "e": strconv.FormatInt(sent/batchMessages%queues, 10),
				"f": "0", "g": strconv.FormatInt(time.Now().UnixMilli(), 10), "h": "0", "m": "true",
			}})
			if err != nil {
				return err
			} else if answer.Code != 0 {
				return fmt.Errorf("the broker refused a batch: %s", answer.Remark)
			}
		}
	}
	return nil
}

// verify fails unless the tables have exactly this many rows, and each has been compared with its message.
func (a *archiveSuite) verify(ctx context.Context, count int64) (files int64, err error) {
	verdict, err := a.admin.Reconcile(ctx, "verify", admin.Reconciliation{}, func(admin.ArchiveProgress) {})
	if err != nil {
		return 0, err
	}
	var rows, compared int64
	for _, t := range verdict.Tables {
		if t.Error != "" || t.Faults != (admin.TableFaults{}) {
			return 0, fmt.Errorf("the table of %s has faults: %+v %s", t.Topic, t.Faults, t.Error)
		}
		files, rows, compared = files+t.Files, rows+t.Rows, compared+t.Messages
	}
	if rows != count || compared != count {
		return 0, fmt.Errorf("of %d messages, the tables have %d, and %d were compared", count, rows, compared)
	}
	return files, nil
}

// dataBytes sums the Parquet files under a directory, in which a broker may be at work.
func dataBytes(dir string) (bytes int64, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".parquet" {
			return err
		}
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes, err
}
