package cli

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/logging"
	"github.com/varvemq/varve/internal/memory"
	"github.com/varvemq/varve/internal/node"
)

// readyLine is what serve prints, with --json, once its ports are open.
type readyLine struct {
	Ready       bool   `json:"ready"`
	NameService string `json:"nameServiceAddress"`
	Broker      string `json:"brokerAddress"`
	Admin       string `json:"adminAddress"`
	GRPC        string `json:"grpcAddress"`
	Peer        string `json:"peerAddress,omitempty"`
}

func (a *app) serveCommand() *cobra.Command {
	return a.configured(&cobra.Command{
		Use:   "serve",
		Short: "Run the broker and its name service",
		Long: `Run the broker and its name service. One line on stdout says when it is ready
and where it listens, and in a group one more follows each change of its role.
Logs go to stderr. SIGINT or SIGTERM hands the lead over, drains it and exits 0.
A second signal exits at once, and loses nothing that was acknowledged.

Any key of broker.conf can be a flag (--listenPort=10911) or a variable
(VARVE_LISTEN_PORT=10911). A flag wins over a variable, and that over the file.`,
		Example: `  varve serve
  varve serve -c broker.conf --storePathRootDir /var/lib/varve`,
	}, "", a.serve)
}

func (a *app) serve(cmd *cobra.Command, sources config.Sources, _ []string) error {
	ctx, stop := interruptible(cmd.Context())
	defer stop()

	cfg, notices, err := config.Load(sources)
	level := new(slog.LevelVar)
	level.Set(cfg.LogLevel)
	logger := logging.New(a.stderr, a.json || cfg.LogFormat == config.LogJSON, level)
	logging.Capture(logger)
	for _, notice := range notices {
		logger.Log(ctx, notice.Level, notice.Text)
	}
	if err != nil {
		return err
	}
	cfg = fitMemory(cfg, memory.Adopt(), logger)
	if cfg.Tier.URL != "" {
		addThreads()
	}
	say := func(value any, text string) {
		if err := a.print(value, func(p page) { p.line("%s", text) }); err != nil {
			logger.Warn("serving, but a line of output was lost", "error", err)
		}
	}
	return node.Run(ctx, node.Options{
		Config: cfg, Logger: logger, LogLevel: level,
		Ready:       func(at node.Addresses) { say(describeReady(at, cfg)) },
		RoleChanged: func(role node.Role) { say(role, describeRole(role)) },
	})
}

// addThreads is for a small machine, where uploads and replays can keep every one of Go's threads busy. Go then looks
// at the network only every 10 ms, whereas the kernel would run a spare thread as soon as a send arrives.
func addThreads() {
	const fewCores, threads = 2, 4
	if runtime.NumCPU() <= fewCores && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(threads)
	}
}

func describeReady(at node.Addresses, cfg config.Config) (readyLine, string) {
	line := readyLine{Ready: true, NameService: at.NameService, Broker: at.Broker, GRPC: at.GRPC, Admin: at.Admin}
	scheme := "http"
	if cfg.TLS.Mode == certs.Enforcing {
		scheme = "https"
	}
	text := fmt.Sprintf("varve ready: name service %s, broker %s, admin %s://%s, gRPC %s", at.NameService, at.Broker, scheme, at.Admin, at.GRPC)
	for _, p := range cfg.Peers {
		if p.Name == cfg.ReplicaName {
			line.Peer, text = p.Address, text+", peers "+p.Address
		}
	}
	return line, text
}

func describeRole(role node.Role) string {
	switch role.Name {
	case "leader":
		return fmt.Sprintf("varve leads its group, in term %d", role.Term)
	case "follower":
		return fmt.Sprintf("varve follows %s, in term %d", role.Leader, role.Term)
	case "standby":
		return "varve has no master, and serves only reads"
	}
	return "varve waits for its group to have a leader"
}
