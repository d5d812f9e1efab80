package broker

import (
	"cmp"
	"maps"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/varvemq/varve/internal/state"
)

// toolsGroup is what RocketMQ's own tools read as. It is usable even when groups are not auto-created.
const toolsGroup = "TOOLS_CONSUMER"

// NewGroup returns the settings that a group gets on first use.
func NewGroup(name string) state.Group {
	return state.Group{
		Name: name, ConsumeEnable: true, BroadcastEnable: true, FromMinEnable: true, NotifyChanges: true,
		RetryQueues: 1, RetryMax: 16, TimeoutMinutes: 15,
	}
}

// Group returns a group's settings.
func (b *Broker) Group(name string) (*state.Group, bool) {
	group := b.state.Group(name)
	return group, group != nil
}

// Groups returns every group, by name.
func (b *Broker) Groups() []*state.Group { return b.state.Groups() }

// PutGroup creates a group or replaces its settings.
func (b *Broker) PutGroup(g state.Group) (*state.Group, error) {
	groups := []state.Group{g}
	if err := b.PutGroups(groups); err != nil {
		return nil, err
	}
	return &groups[0], nil
}

// PutGroups takes the groups over, and stores them as putAll does.
func (b *Broker) PutGroups(groups []state.Group) error {
	return putAll(b, b.meter.GroupPuts, groups, CheckGroup, func(d decision, g *state.Group) error {
		if g.Attributes = maps.Clone(g.Attributes); len(g.Attributes) == 0 {
			g.Attributes = nil
		}
		if g.Filters, g.Modes = nil, nil; d.groups[g.Name] != nil {
			g.Filters, g.Modes = d.groups[g.Name].Filters, d.groups[g.Name].Modes // they are not among these settings
		}
		return b.putGroup(d, g)
	})
}

// CheckGroup says why no group can have these settings.
func CheckGroup(g *state.Group) error {
	switch {
	case g.RetryQueues < 0 || g.RetryQueues > state.QueuesPerTopicMax:
		return refuse(Invalid, "a group has 0 to %d retry queues, not %d", state.QueuesPerTopicMax, g.RetryQueues)
	case g.RetryMax < -1 || g.TimeoutMinutes < 0:
		return refuse(Invalid, "a group's retry limit and time-out cannot be negative")
	case len(g.RetryPolicy) > attributesBytesMax || !utf8.ValidString(g.RetryPolicy):
		return refuse(Invalid, "a retry policy is at most %d bytes of UTF-8", attributesBytesMax)
	}
	return cmp.Or(checkAttributes(g.Attributes), CheckGroupName(g.Name))
}

// putGroup gives g its id and takes it over.
func (b *Broker) putGroup(d decision, g *state.Group) error {
	if existing := d.groups[g.Name]; existing != nil {
		if g.ID = existing.ID; reflect.DeepEqual(g, existing) {
			return nil
		}
	} else {
		if err := CheckGroupName(g.Name); err != nil {
			return err
		}
		if len(d.groups) >= b.Config().GroupsMax {
			return refuse(Invalid, "group %s cannot be created: there are %d groups, which is maxGroups", g.Name, len(d.groups))
		}
		d.LastID++
		g.ID = state.GroupID(d.LastID)
	}
	d.groups[g.Name], d.groupIDs[g.ID] = g, true
	d.add(state.GroupRecord(g))
	return nil
}

// useGroup returns a group, and creates it if this is its first use.
func (b *Broker) useGroup(d decision, name string) (*state.Group, error) {
	if group := d.groups[name]; group != nil {
		return group, nil
	}
	if !b.Config().AutoCreateGroups && name != toolsGroup {
		return nil, refuse(NoGroup, "there is no group %.255q: create it, or turn on autoCreateSubscriptionGroup", name)
	}
	group := NewGroup(name)
	return &group, b.putGroup(d, &group)
}

// DeleteGroup removes a group with its positions, locks and leases, and its retry and dead-letter topics.
func (b *Broker) DeleteGroup(name string) (existed bool, err error) {
	if err := cmp.Or(b.checkArchived(RetryTopic(name)), b.checkArchived(DeadLetterTopic(name))); err != nil {
		return true, err
	}
	var id state.GroupID
	var gone []state.TopicID
	err = b.seq.decide(func(d decision) error {
		group := d.groups[name]
		if existed = group != nil; existed {
			id = group.ID
			delete(d.groups, name)
			delete(d.groupIDs, group.ID)
			d.forgetClaims(func(c state.Claim) bool { return c.Group == group.ID })
			d.add(&state.Record{Kind: state.KindDeleteGroup, Group: group.ID})
			retries, deadLetters, redriven := RetryTopic(name), DeadLetterTopic(name), PopRetryTopic(name, "")
			gone = d.deleteTopics(func(topic string) bool {
				return topic == retries || topic == deadLetters || strings.HasPrefix(topic, redriven)
			})
		}
		return nil
	})
	b.afterDeletion(gone)
	b.pops.wakeWhere(func(c state.Claim) bool { return c.Group == id })
	return existed, err
}
