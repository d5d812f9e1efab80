package remoting

import (
	"slices"

	"github.com/varvemq/varve/internal/broker"
)

type lockRequest struct {
	Group  string      `json:"consumerGroup"`
	Client string      `json:"clientId"`
	Queues []queueJSON `json:"mqSet"`
}

func decodeLock(a *args) (r lockRequest, queues []broker.Queue) {
	a.body(&r)
	a.need("consumerGroup", r.Group)
	a.need("clientId", r.Client)
	for _, q := range r.Queues {
		queues = append(queues, q.queue())
	}
	return r, queues
}

func (s *session) lockQueues(a *args) (answer, error) {
	r, queues := decodeLock(a)
	if a.err != nil {
		return answer{}, a.err
	}
	granted, err := s.broker.Lock(r.Group, r.Client, queues)
	if err != nil {
		return answer{}, err
	}
	held := make(map[broker.Queue]bool, len(granted))
	for _, q := range granted {
		held[q] = true
	}
	// Clients look for their own queue objects in the answer, broker name and all.
	locked := slices.DeleteFunc(r.Queues, func(q queueJSON) bool { return !held[q.queue()] })
	return jsonAnswer(object{"lockOKMQSet": append([]queueJSON{}, locked...)})
}

func (s *session) unlockQueues(a *args) (answer, error) {
	r, queues := decodeLock(a)
	if a.err != nil {
		return answer{}, a.err
	}
	return answer{}, s.broker.Unlock(r.Group, r.Client, queues)
}
