package broker

import "github.com/varvemq/varve/internal/state"

func (b *Broker) checkWritable() error {
	if b.Config().Permission&state.PermWrite == 0 {
		return refuse(Forbidden, "the broker takes no sends: brokerPermission is %d", b.Config().Permission)
	}
	return nil
}

func (b *Broker) checkReadable() error {
	if b.Config().Permission&state.PermRead == 0 {
		return refuse(Forbidden, "the broker serves no reads: brokerPermission is %d", b.Config().Permission)
	}
	return nil
}

// readableTopic returns a topic that consumers may read.
func (b *Broker) readableTopic(name string) (*state.Topic, error) {
	switch topic, err := b.topic(name), b.checkReadable(); {
	case topic == nil:
		return nil, errNoTopic(name)
	case err != nil:
		return nil, err
	case topic.Perm&state.PermRead == 0:
		return nil, refuse(Forbidden, "topic %s cannot be read: its permission is %d", topic.Name, topic.Perm)
	default:
		return topic, nil
	}
}

// consumingGroup returns a group that may consume, and creates it if this is its first use.
func (b *Broker) consumingGroup(name string) (*state.Group, error) {
	group := b.state.Group(name)
	if group == nil {
		if err := b.seq.decide(func(d decision) (err error) { group, err = b.useGroup(d, name); return err }); err != nil {
			return nil, err
		}
	}
	if !group.ConsumeEnable {
		return nil, refuse(Forbidden, "consuming is turned off for group %s", group.Name)
	}
	return group, nil
}
