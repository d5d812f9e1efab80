package remoting

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/wire"
)

const (
	// groupBytesMax bounds the body that describes one group.
	groupBytesMax = 64 << 10
	// unchosenSlave is what Java's tools send as whichBrokerWhenConsumeSlowly when they are given none.
	unchosenSlave = 1
)

type groupJSON struct {
	Name            string            `json:"groupName"`
	ConsumeEnable   bool              `json:"consumeEnable"`
	FromMinEnable   bool              `json:"consumeFromMinEnable"`
	BroadcastEnable bool              `json:"consumeBroadcastEnable"`
	Orderly         bool              `json:"consumeMessageOrderly"`
	NotifyChanges   bool              `json:"notifyConsumerIdsChangedEnable"`
	RetryQueues     int32             `json:"retryQueueNums"`
	RetryMax        int32             `json:"retryMaxTimes"`
	TimeoutMinutes  int32             `json:"consumeTimeoutMinute"`
	SysFlag         int32             `json:"groupSysFlag"`
	RetryPolicy     json.RawMessage   `json:"groupRetryPolicy,omitempty"`
	Attributes      map[string]string `json:"attributes"`
	// These choose a slave to read from. Neither is stored: the leader, which is 0, serves every read.
	ReadFrom     int64 `json:"brokerId"`
	SlowReadFrom int64 `json:"whichBrokerWhenConsumeSlowly"`
}

func newGroupJSON(g *state.Group) groupJSON {
	return groupJSON{
		Name:            g.Name,
		ConsumeEnable:   g.ConsumeEnable,
		FromMinEnable:   g.FromMinEnable,
		BroadcastEnable: g.BroadcastEnable,
		Orderly:         g.Orderly,
		NotifyChanges:   g.NotifyChanges,
		RetryQueues:     g.RetryQueues,
		RetryMax:        g.RetryMax,
		TimeoutMinutes:  g.TimeoutMinutes,
		SysFlag:         g.SysFlag,
		RetryPolicy:     json.RawMessage(g.RetryPolicy),
		Attributes:      neverNull(g.Attributes),
	}
}

func (j groupJSON) group() state.Group {
	return state.Group{
		Name:            j.Name,
		ConsumeEnable:   j.ConsumeEnable,
		FromMinEnable:   j.FromMinEnable,
		BroadcastEnable: j.BroadcastEnable,
		Orderly:         j.Orderly,
		NotifyChanges:   j.NotifyChanges,
		RetryQueues:     j.RetryQueues,
		RetryMax:        j.RetryMax,
		TimeoutMinutes:  j.TimeoutMinutes,
		SysFlag:         j.SysFlag,
		RetryPolicy:     string(j.RetryPolicy),
		Attributes:      map[string]string{},
	}
}

func (s *session) putGroup(a *args) (answer, error) {
	g, err := s.decodeGroup(a.frame.Body)
	if err == nil {
		_, err = s.broker.PutGroup(g)
	}
	return answer{}, err
}

// decodeGroup returns a group as it will be: the attributes in its description are changes to those stored.
func (s *session) decodeGroup(description json.RawMessage) (state.Group, error) {
	if size := len(description); size > groupBytesMax {
		return state.Group{}, invalid("a group's settings take %d bytes, over the limit of %d", size, groupBytesMax)
	}
	a, body := &args{frame: &wire.Frame{Body: description}}, newGroupJSON(new(broker.NewGroup("")))
	a.body(&body)
	a.need("groupName", body.Name)
	if string(body.RetryPolicy) == "null" {
		body.RetryPolicy = nil
	}
	if len(body.RetryPolicy) > 0 && body.RetryPolicy[0] != '{' {
		a.fail("field groupRetryPolicy must be an object")
	}
	const leaderReads = "the leader serves every read, so a group cannot choose a slave"
	if body.ReadFrom != 0 {
		a.fail("field brokerId (-i) must be 0, not %d: %s", body.ReadFrom, leaderReads)
	} else if body.SlowReadFrom != 0 && body.SlowReadFrom != unchosenSlave {
		a.fail("field whichBrokerWhenConsumeSlowly (-w) must be 0 or left out, not %d: %s", body.SlowReadFrom, leaderReads)
	}
	g := body.group()
	if stored, ok := s.broker.Group(g.Name); ok {
		maps.Copy(g.Attributes, stored.Attributes)
	}
	set, removed := splitAttributes(body.Attributes)
	maps.Copy(g.Attributes, set)
	for _, key := range removed {
		delete(g.Attributes, key)
	}
	return g, a.err
}

// splitAttributes reads changes whose keys start with + to set an attribute, or with - to remove it.
func splitAttributes(changes map[string]string) (set map[string]string, removed []string) {
	set = map[string]string{}
	for key, value := range changes {
		if name, removes := strings.CutPrefix(key, "-"); removes {
			removed = append(removed, name)
		} else {
			set[strings.TrimPrefix(key, "+")] = value
		}
	}
	return set, removed
}

// deleteGroup takes no notice of cleanOffset: positions belong to the group, and always go with it.
func (s *session) deleteGroup(a *args) (answer, error) {
	name := a.text("groupName")
	if a.err != nil {
		return answer{}, a.err
	}
	_, err := s.broker.DeleteGroup(name)
	return answer{}, err
}

func (s *session) groupConfig(a *args) (answer, error) {
	name := a.text("group")
	if a.err != nil {
		return answer{}, a.err
	}
	g, ok := s.broker.Group(name)
	if !ok {
		return answer{}, refusal{wire.GroupNotExist, fmt.Sprintf("group %q does not exist", name)}
	}
	return jsonAnswer(newGroupJSON(g))
}

func (s *session) allGroups(*args) (answer, error) {
	table := map[string]groupJSON{}
	for _, g := range s.broker.Groups() {
		table[g.Name] = newGroupJSON(g)
	}
	return listing("totalGroupNum", len(table), object{"subscriptionGroupTable": table, "forbiddenTable": object{}, "dataVersion": dataVersion})
}
