//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/varvemq/varve/test/lake"
)

var sparkTable = table{"The same rows written by Spark, from its memory, with one task and zstd at level 1", []string{
	"Format", "Spark, rows/s a core", "Spark, rows/s", "Varve, rows/s a core", "Varve / Spark", "Spark's stored bytes/row", "Spark's peak anonymous memory, MiB",
}}

// sparkSettings spare Spark all work that Varve does not do.
var sparkSettings = []string{
	"-Xmx3g", "-XX:+UseParallelGC", "-XX:-UseDynamicNumberOfCompilerThreads", "-Dspark.sql.shuffle.partitions=1", "-Dspark.databricks.delta.snapshotPartitions=1",
	"-Dspark.sql.inMemoryColumnarStorage.compressed=false", "-Dspark.sql.files.maxPartitionBytes=2g",
	"-Dspark.sql.parquet.compression.codec=zstd", "-Dspark.hadoop.parquet.compression.codec.zstd.level=1",
	"-Dspark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog", "-Dspark.sql.catalog.lake.type=hadoop",
	"-Dspark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension",
	"-Dspark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog",
}

// fetchSpark resolves Spark if it will be needed, while there is still a network.
func fetchSpark(ctx context.Context, opts options) error {
	if opts.suite != suiteArchive || !opts.runs("spark") {
		return nil
	}
	log.Print("resolving Spark")
	_, err := lake.Spark.ClassPath(ctx)
	return err
}

// spark is a JVM that runs SQL. It is a deployment so that it can be metered.
type spark struct {
	*deployment
	statements *json.Encoder
	answers    *json.Decoder
}

func withSpark(ctx context.Context, work workspace, use func(*spark) error) error {
	root, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}"))
	if err != nil {
		return err
	}
	return work.deploy(ctx, 0, func(d *deployment) error {
		cmd, err := lake.Spark.Command(ctx, d.dir, append(sparkSettings, "-Dspark.sql.catalog.lake.warehouse="+filepath.Join(d.dir, formatIceberg),
			filepath.Join(root, "test", "lake", "spark", "Session.java"))...)
		if err != nil {
			return err
		}
		printed, err := os.Create(d.logPath("spark"))
		if err != nil {
			return err
		}
		defer printed.Close()
		cmd.Stderr, cmd.SysProcAttr = printed, &syscall.SysProcAttr{Setpgid: true}
		in, inErr := cmd.StdinPipe() // Spark ends with its input, and so with this process
		out, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr); err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		p := &process{name: "spark", cmd: cmd, exited: make(chan struct{})}
		go func() {
			_ = cmd.Wait() // a statement fails if it ends too soon
			close(p.exited)
		}()
		d.processes = append(d.processes, p)
		return use(&spark{d, json.NewEncoder(in), json.NewDecoder(out)})
	})
}

// run runs statements, and returns the column n of the last one's only row, if it has that.
func (s *spark) run(statements ...string) (n int64, err error) {
	for _, statement := range statements {
		var answer struct {
			Rows  []struct{ N int64 }
			Error string
		}
		if err = s.statements.Encode(statement); err == nil {
			err = s.answers.Decode(&answer)
		}
		if errors.Is(err, io.EOF) {
			answer.Error = "Spark has ended"
		} else if err != nil {
			return 0, err
		}
		if answer.Error != "" {
			return 0, fmt.Errorf("%s: %.1000s", statement, answer.Error)
		}
		if n = 0; len(answer.Rows) == 1 {
			n = answer.Rows[0].N
		}
	}
	return n, nil
}

func (a *archiveSuite) compareWithSpark(ctx context.Context) (rows [][]string, err error) {
	shapes := backlogShapes[:2]
	for _, shape := range shapes {
		if _, err := a.archiveRounds(ctx, shape.name, shape.backlogShape, a.opts.rounds); err != nil {
			return nil, err
		}
	}
	err = withSpark(ctx, a.work, func(s *spark) error {
		data := filepath.Join(a.measured[shapes[0].backlogShape][0].dir, backlogTopic(0), "data", "*")
		if _, err := s.run("CACHE TABLE messages OPTIONS ('storageLevel' 'MEMORY_ONLY') AS SELECT * FROM parquet.`" + data + "`"); err != nil {
			return err
		}
		for _, shape := range shapes {
			runs := a.measured[shape.backlogShape]
			ours := each(runs, func(r archived) float64 { return r.writing.perCore() })
			rounds, bytes, err := s.write(shape.format, runs[0].writing.messages, a.opts.rounds)
			if err != nil {
				return err
			}
			perCore := each(rounds, figure.perCore)
			rows = append(rows, []string{
				shape.name, formatMedian(perCore, true), formatMedian(each(rounds, figure.rate), false), formatMedian(ours, true),
				fmt.Sprintf("**%.2f**", median(ours)/median(perCore)), formatCount(bytes), formatMebibytes(rounds[len(rounds)-1].peakAnon),
			})
		}
		return nil
	})
	return rows, err
}

// write appends the cached rows to a new table, once to warm up and then once a round. The JIT's CPU is not counted.
func (s *spark) write(format string, count int64, rounds int) (figures []figure, bytesPerRow int64, err error) {
	name, source := "lake.events", "SELECT * FROM messages"
	how := "PARTITIONED BY (days(store_time)) TBLPROPERTIES ('write.parquet.compression-codec' 'zstd', " +
		"'write.parquet.compression-level' '1', 'write.distribution-mode' 'none', 'write.spark.fanout.enabled' 'true')"
	if format == formatDelta { // with no partitions, for which it would sort the rows
		name, how = "delta.`"+filepath.Join(s.dir, formatDelta)+"`", ""
	}
	if _, err := s.run(fmt.Sprintf("CREATE TABLE %s USING %s %s AS %s", name, format, how, source)); err != nil {
		return nil, 0, err
	}
	for range rounds {
		used, err := s.meter(func() error {
			_, err := s.run("INSERT INTO " + name + " " + source)
			return err
		})
		if err != nil {
			return nil, 0, err
		}
		used.cpu -= used.jit
		figures = append(figures, figure{messages: count, span: used.elapsed, usage: used})
		log.Printf("  Spark, %s: %.1f µs a row, and %v in the JIT", format, figures[len(figures)-1].cpuMicros(), used.jit)
	}
	want := count * int64(rounds+1)
	if got, err := s.run("SELECT count(*) AS n FROM " + name); err != nil || got != want {
		return nil, 0, errors.Join(err, fmt.Errorf("%s has %d rows of %d", name, got, want))
	}
	bytes, err := dataBytes(filepath.Join(s.dir, format))
	return figures, bytes / want, err
}
