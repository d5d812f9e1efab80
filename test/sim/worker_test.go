//go:build !race

package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const (
	// A seed that takes this many seconds has hung, on a lock or in a loop.
	seedPatience = 180
	// seedsPerWorker bounds the memory that a leak could take in a long run.
	seedsPerWorker = 1000
)

// worker is a process that runs one seed at a time, because crypto/rand is seeded for a whole process.
type worker struct {
	*exec.Cmd
	seeds      io.WriteCloser
	results    *json.Decoder
	complaints bytes.Buffer
	served     int
}

// serveSeeds is the worker's side. It ends with its input.
func serveSeeds(t *testing.T) {
	for {
		var seed uint64
		if _, err := fmt.Scan(&seed); err != nil {
			return
		}
		if err := json.NewEncoder(os.Stdout).Encode(runSeed(t, seed)); err != nil {
			t.Fatal(err)
		}
	}
}

// superviseWorker gives a result for every seed, also for one that ends its process.
func superviseWorker(t *testing.T, seeds <-chan uint64, results chan<- result) {
	var w *worker
	for seed := range seeds {
		var r result
		var err error
		if w == nil {
			w, err = startWorker(t)
		}
		if err == nil {
			if r, err = w.run(seed); err != nil || w.served == seedsPerWorker {
				err, w = errors.Join(err, w.end()), nil
			}
		}
		if err != nil {
			r = result{Seed: seed, Failure: &violation{exited, fmt.Sprint("the worker failed: ", err)}}
		}
		results <- r
	}
	if w != nil {
		_ = w.end() // it has given every result
	}
}

func startWorker(t *testing.T) (*worker, error) {
	w := &worker{Cmd: exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-worker",
		fmt.Sprint("-twice=", *twiceFlag), fmt.Sprint("-features=", *featuresFlag), fmt.Sprint("-layers=", *layersFlag), fmt.Sprint("-archive=", *archiveFlag))}
	w.Stderr = &w.complaints
	out, err := w.StdoutPipe()
	if err == nil {
		w.seeds, err = w.StdinPipe()
	}
	if err == nil {
		err = w.Start()
	}
	if err != nil {
		return nil, err
	}
	w.results = json.NewDecoder(out)
	return w, nil
}

func (w *worker) run(seed uint64) (r result, err error) {
	done := make(chan struct{})
	defer close(done)
	go w.watch(done)
	w.served++
	if _, err = fmt.Fprintln(w.seeds, seed); err == nil {
		err = w.results.Decode(&r)
	}
	return r, err
}

// watch counts its seconds one by one, so that a run that was suspended does not seem to have hung.
func (w *worker) watch(done <-chan struct{}) {
	for range seedPatience {
		select {
		case <-done:
			return
		case <-time.After(second):
		}
	}
	_ = w.Process.Signal(syscall.SIGQUIT) // it prints its stacks
}

func (w *worker) end() error {
	if err := errors.Join(w.seeds.Close(), w.Wait()); err != nil {
		return fmt.Errorf("%w: %.4000s", err, &w.complaints)
	}
	return nil
}
