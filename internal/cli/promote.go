package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
)

const answerBytesMax = 256

func (a *app) clusterPromoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote",
		Short: "Make this node lead by force, which can lose messages",
		Long: `Make the node at --admin the only voter of a new epoch. This is for a pair whose master
is gone, or a group that has lost its majority for good; it is refused while there is a leader.

It first says what may be lost, and asks. The other nodes are refilled from this one when
they return, and keep their old logs in a directory beside the new.`,
		Example: "  varve cluster promote --admin 127.0.0.1:8090",
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask; needed when there is no terminal")
	return a.online(cmd, func(ctx context.Context, client *admin.Client, _ []string) error {
		plan, err := client.PlanTakeover(ctx)
		if err != nil {
			return err
		}
		if err := a.print(plan, func(p page) { describeTakeover(p, plan) }); err != nil {
			return err
		}
		if !*yes {
			if err := a.confirm(fmt.Sprintf("Promote %s and start epoch %d?", plan.Node, plan.Epoch)); err != nil {
				return err
			}
		}
		c, err := client.Promote(ctx, plan.Epoch)
		if err != nil {
			return err
		}
		return a.print(c, func(p page) { p.line("%s leads epoch %d", c.Self, c.Epoch) })
	})
}

// confirm asks only a person who has seen the output.
func (a *app) confirm(question string) error {
	if !isTerminal(a.stdin) || !isTerminal(a.stdout) || a.json {
		return errors.New("nothing was changed: with --json or without a terminal, confirm with --yes")
	}
	if err := write(a.stdout, []byte(escape(question)+" Type yes to go on: ")); err != nil {
		return err
	}
	answer, _ := bufio.NewReader(io.LimitReader(a.stdin, answerBytesMax)).ReadString('\n') // no answer is not yes
	if !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return errors.New("declined: nothing was changed")
	}
	return nil
}

func describeTakeover(p page, t admin.Takeover) {
	p.line("This makes %s the only voter of a new epoch, %d. Whatever it lacks is lost to clients, even if it was acknowledged.", t.Node, t.Epoch)
	p.row()
	switch {
	case t.LastEntry == nil:
		p.row(t.Node+":", "its store is not open, so the end of its log is not known")
	case t.LastMessage.IsZero():
		p.row(t.Node+":", fmt.Sprintf("its log ends at entry %d, and has had no message", *t.LastEntry))
	default:
		p.row(t.Node+":", fmt.Sprintf("its log ends at entry %d; its last message was stored at %s", *t.LastEntry, formatTime(t.LastMessage)))
	}
	for _, peer := range t.Peers {
		p.row(peer.Name+":", comparePeer(t, peer))
	}
	if p.row(); t.MissingSealed > 0 {
		p.line("%s has yet to copy %s of sealed history, which may be only in the others' cold directories. Promote another node if you can.",
			t.Node, counted(t.MissingSealed, "offset"))
	}
	switch {
	case t.Ack == "":
		p.line("%s has heard of no leader since it started. If the last one had replicaAck=leader or was an ASYNC_MASTER, its last acknowledged sends may be missing here.", t.Node)
	case t.Ack == string(config.AckLeader):
		p.line("The leader had replicaAck=leader, so the last sends that it acknowledged may never have reached %s.", t.Node)
	case len(t.Peers) == 1:
		p.line("The leader had replicaAck=%s, so a send waited for both nodes, once %s had first caught up.", t.Ack, t.Node)
	default:
		p.line("The leader had replicaAck=%s, so the others may have acknowledged sends without %s.", t.Ack, t.Node)
	}
	p.line("The others will be refilled from %s when they return. Their old logs are set aside, for varve store dump.", t.Node)
	p.line("Make sure that those out of reach are stopped: if they still serve, what they acknowledge from now on is set aside too.")
}

func comparePeer(t admin.Takeover, peer admin.TakeoverPeer) string {
	switch {
	case peer.Unreachable != "":
		return fmt.Sprintf("OUT OF REACH, and may hold more (%s)", peer.Unreachable)
	case peer.LastEntry == nil:
		return "runs, but has no open store of this group; if it has one on disk, that may hold more"
	case peer.Rival:
		return fmt.Sprintf("FOLLOWS ANOTHER TAKEOVER, up to entry %d: all that it stored since is set aside", *peer.LastEntry)
	case t.LastEntry == nil:
		return fmt.Sprintf("its log ends at entry %d", *peer.LastEntry)
	case *peer.LastEntry > *t.LastEntry:
		return fmt.Sprintf("FURTHER ALONG, at entry %d: promote that node instead", *peer.LastEntry)
	}
	return fmt.Sprintf("its log ends at entry %d, no further", *peer.LastEntry)
}
