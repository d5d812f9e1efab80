//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/loadgen"
)

const (
	archiveMessages = 400_000
	promptCommits   = "--archiveCommitInterval=1s"
	noVerifying     = "--archiveVerifyInterval=0s"
)

// archiveSuite is what the parts of the archive suite share. Its brokers and loads are those of the tier suite.
type archiveSuite struct {
	*tierSuite
	admin    *admin.Client
	measured map[backlogShape][]archived
}

var archiveParts = map[string]suitePart[*archiveSuite]{
	"rate":  {&archiveRateTable, (*archiveSuite).measureRates},
	"spark": {&sparkTable, (*archiveSuite).compareWithSpark},
	"sends": {&outageTable, (*archiveSuite).sendDuringOutage},
}

// runArchive measures the lakehouse archive.
func runArchive(ctx context.Context, opts options, work workspace) error {
	client, err := admin.NewClient(loopback(adminPort(0)))
	if err != nil {
		return err
	}
	defer client.Close()
	a := &archiveSuite{&tierSuite{opts: opts, work: work, events: loadgen.NewEvents(eventSeed)}, client, map[backlogShape][]archived{}}
	bodies, err := describeEvents(a.events)
	if err != nil {
		return err
	}
	if err := writeSetup(os.Stdout, work, []broker{a.varve(ctx)}, bodies, fmt.Sprintf(
		"A backlog is %s messages, each with a tag and a key, and is archived once, into a local directory. "+
			"A core is a second of the whole process's CPU time. Other figures: medians (lowest–highest); rounds: %d",
		formatCount(opts.shrunk(archiveMessages)), opts.rounds)); err != nil {
		return err
	}
	return runParts(ctx, a, archiveParts, opts.parts)
}

// progress sums the archive's status over its topics. Its error is the first that a topic has.
func (a *archiveSuite) progress(ctx context.Context) (sum admin.ArchivedTopic, err error) {
	status, err := a.admin.ArchiveStatus(ctx)
	for _, topic := range status.Topics {
		sum.Rows, sum.Lag, sum.Unfit = sum.Rows+topic.Rows, sum.Lag+topic.Lag, sum.Unfit+topic.Unfit
		if sum.Error == "" {
			sum.Error = topic.Error
		}
	}
	return sum, err
}

// awaitArchived returns once nothing waits, and this many rows or more have been committed.
// The status of many topics takes CPU that would be counted, so it is asked for less often.
func (a *archiveSuite) awaitArchived(ctx context.Context, rows int64, topics int) error {
	for {
		switch sum, err := a.progress(ctx); {
		case err != nil:
			return err
		case sum.Error != "" || sum.Unfit > 0:
			return fmt.Errorf("%d bodies did not fit, and the archive's error is %q", sum.Unfit, sum.Error)
		case sum.Lag == 0 && sum.Rows >= rows:
			return nil
		}
		if err := sleep(ctx, tierPoll*time.Duration(1+topics/50)); err != nil {
			return err
		}
	}
}
