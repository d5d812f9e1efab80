package node

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/audit"
)

const (
	methodAudit   = "audit"
	auditPatience = 20 * time.Second
)

// readAudit merges the logs of the group's nodes, each of which has what it has carried out or refused itself.
func (m *Member) readAudit(ctx context.Context, q audit.Query) (all audit.Found, missing []string) {
	var mu sync.Mutex
	add := func(node string, found audit.Found, err error) {
		mu.Lock()
		defer mu.Unlock()
		if all.Add(found, q); err != nil {
			missing = append(missing, fmt.Sprintf("%s: %v", node, err))
		}
	}
	own, _ := m.Self()
	var asking sync.WaitGroup
	for _, member := range m.membership().Members {
		if member.Name != own && member.Address != "" {
			asking.Go(func() {
				var found audit.Found
				err := m.call(ctx, auditPatience, member.Address, methodAudit, q, &found)
				add(member.Name, found, err)
			})
		}
	}
	found, err := m.audit.Read(q)
	add("this node", found, err)
	asking.Wait()
	slices.Sort(missing)
	return all, missing
}

func (m *Member) answerAudit(request []byte) ([]byte, error) {
	var q audit.Query
	if err := json.Unmarshal(request, &q); err != nil {
		return nil, err
	}
	found, err := m.audit.Read(q)
	if err != nil {
		return nil, err
	}
	return json.Marshal(found)
}
