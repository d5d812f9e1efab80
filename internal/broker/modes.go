package broker

import (
	"maps"
	"slices"
	"strings"

	"github.com/varvemq/varve/internal/state"
)

// modesPerGroupMax bounds the topics for which one group has a consume mode of its own.
const modesPerGroupMax = 256

// Mode returns how a group's clients are told to consume a topic. A retry topic is always pulled.
func (b *Broker) Mode(groupName, topic string) state.Mode {
	if strings.HasPrefix(topic, retryPrefix) {
		return state.Mode{}
	}
	if group := b.state.Group(groupName); group != nil {
		if mode, set := group.Modes[topic]; set {
			return mode
		}
	}
	return state.Mode{Pop: b.Config().PopByDefault, SharedQueues: int32(b.Config().PopSharedQueues)}
}

// SetMode stores how a group consumes a topic, which need not exist yet, and has its clients ask again.
func (b *Broker) SetMode(groupName, topic string, mode state.Mode) error {
	if strings.HasPrefix(topic, retryPrefix) {
		return refuse(Forbidden, "a retry topic is always pulled")
	} else if err := CheckTopicName(topic); err != nil {
		return err
	}
	err := b.seq.decide(func(d decision) error {
		group, err := b.useGroup(d, groupName)
		if err != nil {
			return err
		}
		changed := *group
		changed.Modes = map[string]state.Mode{}
		maps.Copy(changed.Modes, group.Modes)
		if changed.Modes[topic] = mode; len(changed.Modes) > modesPerGroupMax {
			return refuse(Invalid, "a group has a consume mode for at most %d topics; defaultMessageRequestMode sets it for all", modesPerGroupMax)
		}
		return b.putGroup(d, &changed)
	})
	if err == nil {
		b.notify(b.members.everyone(groupName))
	}
	return err
}

// forgetModes follows the deletion of a topic.
func (b *Broker) forgetModes(d decision, topic string) {
	var names []string
	for name, group := range d.groups {
		if _, set := group.Modes[topic]; set {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		changed := *d.groups[name]
		changed.Modes = maps.Clone(changed.Modes)
		if delete(changed.Modes, topic); len(changed.Modes) == 0 {
			changed.Modes = nil
		}
		_ = b.putGroup(d, &changed) // only a new group can be refused
	}
}

// everyone returns the change that has all of a group's clients divide its queues again.
func (m *members) everyone(name string) []change {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if group := m.groups[name]; group != nil {
		return group.changed()
	}
	return nil
}
