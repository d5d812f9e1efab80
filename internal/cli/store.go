package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
)

const rootDirKey = "storePathRootDir"

func (a *app) storeCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use:   "store",
		Short: "Inspect the files of a stopped broker",
		Example: `  varve store check ./varve-data
  varve store dump -c broker.conf --count 20`,
	}, a.storeCheckCommand(), a.storeDumpCommand())
}

// offline makes cmd a command that finds a store by its argument, or else as serve would.
func (a *app) offline(cmd *cobra.Command, run func(config.Config) error) *cobra.Command {
	return a.configured(cmd, "storePath", func(_ *cobra.Command, sources config.Sources, args []string) error {
		if len(args) > 0 {
			for name := range sources.Flags {
				if sameKey(name, rootDirKey) {
					return usageError(cmd, fmt.Errorf("give DIRECTORY or --%s, not both", rootDirKey))
				}
			}
			sources.Flags[rootDirKey] = args[0]
		}
		cfg, notices, err := config.Load(sources)
		for _, notice := range notices {
			if notice.Level >= slog.LevelWarn && !a.json { // a misspelt key may be why the store is not found
				a.note("varve: %s", notice.Text)
			}
		}
		if err != nil {
			return err
		}
		return run(cfg)
	})
}

func (a *app) storeCheckCommand() *cobra.Command {
	return a.offline(&cobra.Command{
		Use:   "check [DIRECTORY]",
		Short: "Verify a store, and change nothing",
		Long: `Verify a store, and change nothing. The exit code is 1 if there are problems.
What the broker repairs by itself when it starts, such as a torn tail, is only a note.`,
		Example: `  varve store check ./varve-data
  varve store check -c broker.conf --json`,
	}, func(cfg config.Config) error {
		meter := progressMeter{app: a, visible: isTerminal(a.stderr) && !a.json}
		report, err := node.Check(cfg, meter.show)
		meter.erase()
		if err != nil {
			return err
		}
		err = a.print(report, func(p page) {
			p.row("Segments:", report.Segments)
			p.row("Entries:", report.Entries)
			p.row("Messages:", report.Messages)
			p.row("Size:", config.FormatBytes(report.Bytes))
			if report.ColdObjects > 0 {
				p.row("Cold:", counted(report.ColdObjects, "object")+", "+config.FormatBytes(report.ColdBytes))
			}
			for _, note := range report.Notes {
				p.row("Note:", note)
			}
			for _, problem := range report.Problems {
				p.row("Problem:", problem)
			}
			if len(report.Problems) == 0 {
				p.line("No problems found.")
			}
		})
		if len(report.Problems) > 0 {
			return fmt.Errorf("the store in %s has %s", cfg.RootDir, counted(len(report.Problems), "problem"))
		}
		return err
	})
}

// dumpedRecord is a line of `store dump --json`.
type dumpedRecord struct {
	Index    uint64         `json:"index"`
	Term     uint64         `json:"term"`
	Position int64          `json:"position"`
	Kind     string         `json:"kind"`
	Detail   any            `json:"detail,omitempty"`
	Message  *admin.Message `json:"message,omitempty"`
}

func (a *app) storeDumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump [DIRECTORY]",
		Short: "Print the records of a store's log",
		Long: `Print the records of a store's log, one a line, and change nothing. Bodies are cut
short, except with --json. Damaged ranges are printed too, and make the exit code 1.`,
		Example: `  varve store dump ./varve-data --from-index 1000 --count 20
  varve store dump -c broker.conf --json | jq 'select(.kind == "message")'`,
	}
	fromIndex := cmd.Flags().Uint64("from-index", 0, "start at the log entry with this `index`")
	count := cmd.Flags().Uint64P("count", "n", 0, "stop after this `number` of records")

	return a.offline(cmd, func(cfg config.Config) error {
		if cmd.Flags().Changed("count") && *count == 0 {
			return errors.New("--count is 0: want 1 or more")
		}
		var printed uint64
		var damaged int
		var printErr error
		err := node.Dump(cfg, *fromIndex, func(r node.DumpedRecord) bool {
			if r.Kind == "damage" {
				damaged++
			}
			printErr = a.printRecord(r, admin.InflatedBytesMax(cfg.MessageBytesMax))
			printed++
			return printErr == nil && printed != *count
		})
		if err = errors.Join(err, printErr); err == nil && damaged > 0 {
			return fmt.Errorf("the log in %s has %s", cfg.RootDir, counted(damaged, "damaged range"))
		}
		return err
	})
}

func (a *app) printRecord(r node.DumpedRecord, inflatedBytesMax int) error {
	record := dumpedRecord{Index: r.Index, Term: r.Term, Position: r.Position, Kind: r.Kind, Detail: r.Detail}
	if r.Message != nil {
		record.Message = new(admin.NewMessage(r.Message, inflatedBytesMax))
	}
	if a.json {
		return writeJSON(a.stdout, record)
	}
	var detail []byte
	if m := record.Message; m != nil {
		body := m.Bytes()
		detail = fmt.Appendf(nil, "topic=%s queue=%d offset=%d stored=%s tag=%q bytes=%d body=%.64q",
			m.Topic, m.Queue, m.Offset, formatTime(m.Stored), m.Tag, len(body), body)
		if r.Detail != nil { // only a parked message has one; its offset is not that of its queue
			detail = append([]byte("parked "), detail...)
		}
	} else if r.Detail != nil {
		var err error
		if detail, err = json.Marshal(r.Detail); err != nil {
			return err
		}
	}
	line := fmt.Sprintf("index=%d term=%d position=%d %s %s", r.Index, r.Term, r.Position, r.Kind, detail)
	return write(a.stdout, []byte(escape(line)+"\n"))
}
