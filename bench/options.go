//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	suiteLone       = "lone"
	suiteReplicated = "replicated"
	suiteFailover   = "failover"
	suiteBaseline   = "baseline"
	suiteFeatures   = "features"
	suiteGRPC       = "grpc"
	suiteScale      = "scale"
	suiteGrowth     = "growth"
	suiteTier       = "tier"
	suiteArchive    = "archive"
	suiteGuards     = "guards"
	suiteRivals     = "rivals"
)

// shrinkMax leaves every phase some messages for each queue.
const shrinkMax = 1000

// featureFlags apply only to the suites that have parts.
var featureFlags = []string{"store", "shrink", "profile"}

// alternating are the defaults where two Varves take turns.
var alternating = map[string]string{"only": "varve", "sync-delay": "0", "rounds": "6", "duration": "1.5s", "settle": "500ms", "idle": "500ms"}

// suites gives, for each, the flags that do not apply and the defaults that differ.
var suites = map[string]struct {
	refuses  []string
	defaults map[string]string
	parts    []string // what -phases chooses from, if not from sends and pulls
}{
	suiteLone: {refuses: []string{"layout", "kills", "baseline"}},
	suiteReplicated: {
		refuses:  []string{"kills", "baseline"},
		defaults: map[string]string{"sync-delay": "0", "phases": "send-1,send-256", "warmup": "45s"},
	},
	suiteGRPC: {
		refuses:  []string{"layout", "kills", "baseline"},
		defaults: map[string]string{"sync-delay": "0", "phases": "send-1,send-256,receive", "connections": "4", "warmup": "2m"},
	},
	suiteFailover: {
		refuses: []string{
			"only", "layout", "baseline", "phases", "sync-delay", "rounds", "duration", "settle", "idle", "warmup",
			"max-messages", "connections", "heap", "rocketmq-setting",
		},
		defaults: map[string]string{"only": "varve"},
	},
	suiteBaseline: {
		refuses:  []string{"only", "layout", "kills", "warmup", "heap", "rocketmq-setting"},
		defaults: alternating,
	},
	suiteGuards: {
		refuses:  []string{"only", "layout", "kills", "baseline", "warmup", "heap", "rocketmq-setting"},
		defaults: alternating,
	},
	suiteFeatures: {
		refuses:  []string{"layout", "kills", "baseline", "connections", "idle", "settle"},
		defaults: map[string]string{"sync-delay": "0", "max-messages": "300000"},
		parts:    []string{"index", "timers", "transactions", "pop", "lateness"},
	},
	suiteScale: {
		refuses: []string{
			"only", "store", "layout", "kills", "baseline", "connections", "idle", "settle", "sync-delay", "rounds", "duration",
			"warmup", "max-messages", "heap", "rocketmq-setting",
		},
		defaults: map[string]string{"only": "varve"},
		parts:    []string{"pending", "unacked", "history-timers", "history-transactions", "history-pop", "keys", "crowd"},
	},
	suiteGrowth: {
		refuses: []string{
			"only", "store", "layout", "kills", "baseline", "connections", "idle", "settle", "sync-delay", "warmup", "max-messages", "heap", "rocketmq-setting",
		},
		defaults: map[string]string{"only": "varve", "rounds": "9", "duration": "2.5s"},
		parts:    []string{"queues", "connections", "limit", "restart", "tenfold"},
	},
	suiteArchive: {
		refuses: []string{
			"only", "store", "layout", "kills", "baseline", "connections", "idle", "settle", "sync-delay", "warmup", "max-messages", "heap", "rocketmq-setting",
		},
		defaults: map[string]string{"only": "varve"},
		parts:    []string{"rate", "spark", "sends"},
	},
	suiteRivals: {
		refuses:  []string{"store", "layout", "kills", "baseline", "connections", "idle"},
		defaults: map[string]string{"sync-delay": "0", "rounds": "5", "duration": "2s", "settle": "500ms", "warmup": "3m"},
		parts:    []string{"send", "small", "large", "batch", "single", "latency", "backlog"},
	},
	suiteTier: {
		refuses:  []string{"store", "layout", "kills", "baseline", "connections", "idle", "settle", "sync-delay", "max-messages"},
		defaults: map[string]string{"warmup": "40s"},
		parts:    []string{"replay", "s3", "requests", "sends"},
	},
}

type options struct {
	suite            string
	baseline         string
	only             string
	layouts          []layout
	phases           []phase
	parts            []string
	store            string
	shrink           int64
	profile          string
	syncDelays       []time.Duration
	rounds           int
	kills            int
	duration         time.Duration
	settle           time.Duration
	idle             time.Duration
	warmup           time.Duration
	maxMessages      int64
	connections      int
	dir              string
	heap             string
	keepBinary       string
	varveArgs        []string
	rocketMQSettings []string
}

func (o options) includes(broker string) bool {
	return o.only == "" || slices.Contains(strings.Split(o.only, ","), broker)
}

func (o options) runs(part string) bool { return slices.Contains(o.parts, part) }

// shrunk returns a full-sized count as -shrink leaves it.
func (o options) shrunk(count int64) int64 { return max(count/o.shrink, 1) }

func (o options) pulls() bool {
	return slices.ContainsFunc(o.phases, func(p phase) bool { return p.inFlight == 0 })
}

func parseOptions(args []string, usage io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.StringVar(&o.suite, "suite", suiteLone, "`what` to measure: lone, rivals, guards, replicated, failover, features, grpc, scale, growth, archive or tier; the defaults shown are those of lone")
	flags.StringVar(&o.baseline, "baseline", "", "compare a lone Varve with this `build` of it, a git revision or a binary")
	flags.StringVar(&o.only, "only", "", "run only these `brokers`: varve or rocketmq; in rivals also bare, kafka and nats, with commas between")
	layoutName := flags.String("layout", "", "run one `layout` of the replicated suite: group or pair")
	phases := flags.String("phases", "send-1,send-256,pull", "`phases` of a round. Of features: "+strings.Join(suites[suiteFeatures].parts, ",")+
		". Of rivals: "+strings.Join(suites[suiteRivals].parts, ",")+". Of scale: "+strings.Join(suites[suiteScale].parts, ",")+". Of growth: "+strings.Join(suites[suiteGrowth].parts, ",")+
		". Of archive: "+strings.Join(suites[suiteArchive].parts, ",")+". Of tier: "+strings.Join(suites[suiteTier].parts, ","))
	flags.StringVar(&o.store, "store", "", "run one `kind` of RocketMQ's stores in the features suite: file or rocksdb")
	flags.Int64Var(&o.shrink, "shrink", 1, "divide the counts and the warm-up of features, scale, growth, archive and tier by this `number`, for a smoke run")
	flags.Func("profile", "in features, scale, growth, archive and tier, record each of Varve's steps with perf, into this `directory`", func(path string) (err error) {
		o.profile, err = filepath.Abs(path)
		return err
	})
	delays := flags.String("sync-delay", "0,2ms", "`delays` to add to every sync; everything runs once for each")
	flags.IntVar(&o.rounds, "rounds", 3, "times to measure each phase")
	flags.IntVar(&o.kills, "kills", 20, "times that the failover suite kills the leader")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "length of a phase")
	flags.DurationVar(&o.settle, "settle", time.Second, "pause after a phase, whose CPU is charged to that phase")
	flags.DurationVar(&o.idle, "idle", 2*time.Second, "time to watch an idle broker, before the load and after it")
	flags.DurationVar(&o.warmup, "warmup", time.Minute, "longest warm-up, for each node; it ends sooner once RocketMQ's JIT has settled")
	flags.Int64Var(&o.maxMessages, "max-messages", 1_000_000, "most messages that a phase sends, which bounds disk use")
	flags.IntVar(&o.connections, "connections", 1, "connections that share the requests in flight")
	flags.StringVar(&o.dir, "dir", "/var/tmp", "`directory` on the disk to measure; the stores are made in it and removed")
	flags.StringVar(&o.heap, "heap", "4g", "heap `size` of each RocketMQ broker")
	flags.Func("keep-binary", "build Varve at this `path` and leave it there, for a profiler", func(path string) (err error) {
		o.keepBinary, err = filepath.Abs(path)
		return err
	})
	flags.Func("varve-arg", "an extra `argument` for varve serve; may be repeated", func(arg string) error {
		o.varveArgs = append(o.varveArgs, arg)
		return nil
	})
	flags.Func("rocketmq-setting", "an extra `key=value` for RocketMQ's brokers; may be repeated", func(setting string) error {
		if !strings.Contains(setting, "=") {
			return errors.New("it is not key=value")
		}
		o.rocketMQSettings = append(o.rocketMQSettings, setting)
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err := o.applySuite(flags); err != nil {
		return o, err
	}
	if o.profile != "" && o.keepBinary == "" {
		o.keepBinary = filepath.Join(o.profile, "varve")
	}
	err := errors.Join(o.chooseLayouts(*layoutName), o.choosePhases(*phases), o.chooseSyncDelays(*delays), o.check())
	return o, err
}

func (o *options) applySuite(flags *flag.FlagSet) error {
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	if given["baseline"] && !given["suite"] {
		o.suite = suiteBaseline
	}
	suite, known := suites[o.suite]
	if !known {
		return fmt.Errorf("-suite: %q is not lone, rivals, guards, replicated, failover, features, grpc, scale, growth, archive or tier", o.suite)
	}
	if suite.parts == nil {
		suite.refuses = slices.Concat(suite.refuses, featureFlags)
	} else if !given["phases"] {
		if err := flags.Set("phases", strings.Join(suite.parts, ",")); err != nil {
			return err
		}
	}
	for _, name := range suite.refuses {
		if given[name] {
			return fmt.Errorf("-%s does not apply to the %s suite", name, o.suite)
		}
	}
	for name, value := range suite.defaults {
		if given[name] {
			continue
		}
		if err := flags.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (o *options) chooseLayouts(name string) error {
	if o.suite != suiteReplicated {
		o.layouts = []layout{lone}
		return nil
	}
	if o.layouts = map[string][]layout{"": {group, pair}, "group": {group}, "pair": {pair}}[name]; o.layouts == nil {
		return fmt.Errorf("-layout: %q is neither group nor pair", name)
	}
	return nil
}

func (o *options) choosePhases(keys string) error {
	if known := suites[o.suite].parts; known != nil {
		o.parts = strings.Split(keys, ",")
		for _, key := range o.parts {
			if !slices.Contains(known, key) {
				return fmt.Errorf("-phases: %q is not one of %s", key, strings.Join(known, ", "))
			}
		}
		return nil
	}
	known := allPhases
	if o.suite == suiteGRPC {
		known = grpcPhases
	}
	reading := known[len(known)-1].key
	for key := range strings.SplitSeq(keys, ",") {
		i := slices.IndexFunc(known, func(p phase) bool { return p.key == key })
		if i < 0 {
			return fmt.Errorf("-phases: %q is not send-1, send-256 or %s", key, reading)
		}
		o.phases = append(o.phases, known[i])
	}
	if o.phases[0].inFlight == 0 {
		return fmt.Errorf("-phases: %s needs a send before it", reading)
	}
	return nil
}

func (o *options) chooseSyncDelays(delays string) error {
	for text := range strings.SplitSeq(delays, ",") {
		delay, err := time.ParseDuration(text)
		if err != nil || delay < 0 || delay > time.Second {
			return fmt.Errorf("-sync-delay: %q is not a duration from 0 to 1s", text)
		}
		o.syncDelays = append(o.syncDelays, delay)
	}
	return nil
}

func (o options) check() error {
	known := []string{"varve", "rocketmq"}
	if o.suite == suiteRivals {
		known = append(known, "bare", "kafka", "nats")
	}
	switch {
	case o.suite == suiteBaseline && o.baseline == "":
		return errors.New("-baseline needs a git revision or a binary")
	case o.only != "" && slices.ContainsFunc(strings.Split(o.only, ","), func(name string) bool { return !slices.Contains(known, name) }):
		return fmt.Errorf("-only: %q is not among %s", o.only, strings.Join(known, ", "))
	case o.rounds < 1 || o.kills < 1 || o.duration <= 0 || o.idle <= 0 || o.maxMessages < 1 || o.connections < 1:
		return errors.New("-rounds, -kills, -duration, -idle, -max-messages and -connections must be above 0")
	case o.store != "" && o.store != storeFile && o.store != storeRocksDB:
		return fmt.Errorf("-store: %q is neither file nor rocksdb", o.store)
	case o.shrink < 1 || o.shrink > shrinkMax:
		return fmt.Errorf("-shrink must be from 1 to %d", shrinkMax)
	case o.settle < 0 || o.warmup < 0:
		return errors.New("-settle and -warmup must not be negative")
	}
	return nil
}
