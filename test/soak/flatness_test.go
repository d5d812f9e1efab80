//go:build linux

package soak

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/varvemq/varve/test/interop/isolate"
)

// gauges are what must stay flat, each with the growth that noise explains. Memory's also allows for the index's
// block cache, which fills slowly.
var gauges = [...]struct {
	name    string
	allowed float64
}{{"goroutines", 25}, {"descriptors", 15}, {"mappings", 25}, {"heap, MiB", 32}, {"resident and not a file's, MiB", 48}}

// usage is a value for each of the gauges.
type usage [len(gauges)]float64

// measureCalm samples the survivor while it leads a whole group under load, so that like is compared with like.
func (s *soak) measureCalm() (samples []usage) {
	for range 10 {
		time.Sleep(400 * time.Millisecond)
		eventually(s.t, func() error {
			sample, err := s.measure()
			if err == nil {
				samples = append(samples, sample)
			}
			return err
		})
	}
	s.t.Logf("    then %s has %.0f", s.survivor, floors(samples))
	return samples
}

func (s *soak) measure() (usage, error) {
	process := fmt.Sprint("/proc/", s.survivor.Pid())
	metrics, scraping := scrape(s.survivor)
	descriptors, listing := os.ReadDir(process + "/fd")
	descriptors = slices.DeleteFunc(descriptors, func(d os.DirEntry) bool { // the index's tables grow with the data, to a limit
		file, _ := os.Readlink(process + "/fd/" + d.Name())
		return strings.HasSuffix(file, ".sst")
	})
	mappings, mapping := os.ReadFile(process + "/maps")
	status, reading := os.ReadFile(process + "/status")
	_, resident, _ := strings.Cut(string(status), "RssAnon:")
	var kibibytes float64
	_, parsing := fmt.Sscan(resident, &kibibytes)
	return usage{
		metrics["go_goroutines"], float64(len(descriptors)), float64(bytes.Count(mappings, []byte("\n"))),
		metrics["go_memstats_heap_alloc_bytes"] / (1 << 20), kibibytes / 1024,
	}, errors.Join(scraping, listing, mapping, reading, parsing)
}

// floors returns the lower quartiles. Work in progress and garbage raise single samples, but a leak raises all.
func floors(samples []usage) (floor usage) {
	for g := range gauges {
		var values []float64
		for _, sample := range samples {
			values = append(values, sample[g])
		}
		slices.Sort(values)
		floor[g] = values[len(values)/4]
	}
	return floor
}

// requireFlat compares the last quarter of the run with the second. The first is for warming up.
func (s *soak) requireFlat(samples []usage) {
	var quarters [4]usage
	for q := range quarters {
		quarters[q] = floors(samples[q*len(samples)/4 : (q+1)*len(samples)/4])
	}
	flat := true
	fmt.Printf("%s, which was never restarted, in each quarter of the run:\n", s.survivor)
	for g, gauge := range gauges {
		early, late := quarters[1][g], quarters[3][g]
		fmt.Printf("%7.0f %7.0f %7.0f %7.0f  %s\n", quarters[0][g], early, quarters[2][g], late, gauge.name)
		if early == 0 || late > early+gauge.allowed {
			s.t.Errorf("not flat: %s went from %.0f to %.0f, and may grow by %.0f", gauge.name, early, late, gauge.allowed)
			flat = false
		}
	}
	if !flat {
		s.t.Logf("the stacks of its goroutines are in %s", s.survivor.LogPath())
		s.survivor.EndWith(syscall.SIGQUIT)
		s.survivor.Start()
	}
}

// leak loses a little of everything once a second. A node that is killed every minute or so would never show it.
const leak = `package main

import (
	"bytes"
	"os"
	"syscall"
	"time"
)

var lost [][]byte

func init() {
	go func() {
		for range time.Tick(time.Second) {
			file, _ := syscall.Open(os.Args[0], syscall.O_RDONLY, 0)
			_, _ = syscall.Mmap(file, 0, 4096, syscall.PROT_READ, syscall.MAP_SHARED)
			lost = append(lost, bytes.Repeat([]byte{1}, 1<<20))
			go func() { select {} }()
		}
	}()
}
`

func (s *site) plantLeak() {
	added, err := filepath.Abs(filepath.Join(isolate.Repository, "cmd/varve/leak.go"))
	must(s.t, err)
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{added: s.file("leak.go")}})
	must(s.t, errors.Join(err, os.WriteFile(s.file("leak.go"), []byte(leak), 0o644), os.WriteFile(s.file("overlay.json"), overlay, 0o644)))
	must(s.t, isolate.Build(isolate.Repository, "./cmd/varve", "varve-leaking", "-overlay", s.file("overlay.json")))
	for _, n := range s.Nodes {
		n.Binary = "varve-leaking"
	}
}
