package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/auth"
)

const (
	// changePatience is how long a request waits for a change of members or leader. It is below the client's time-out.
	changePatience = 20 * time.Second
	// brokersPatience keeps a name server that is down from holding up the group's own status.
	brokersPatience = 500 * time.Millisecond
)

func (s *server) cluster(c *call) (any, error) {
	ctx, cancel := context.WithTimeout(c.r.Context(), brokersPatience)
	defer cancel()
	brokers, err := s.node.Brokers(ctx)
	group := s.node.Cluster(c.r.Context())
	if group.Brokers = orEmpty(brokers); err != nil {
		group.Problems = append(group.Problems, "the list of the cluster's groups may be short: "+err.Error())
	}
	return group, nil
}

// createTopicEverywhere has this group judge the settings first.
func (s *server) createTopicEverywhere(c *call) (any, error) {
	if _, err := s.createTopic(c); err != nil {
		return nil, err
	}
	t, err := s.topicSettings(c.r.PathValue("topic"))
	if err != nil {
		return nil, err
	}
	name, password, _ := c.r.BasicAuth()
	took, refusals, err := s.node.PutTopicEverywhere(c.r.Context(), auth.Credentials{Name: name, Password: auth.Secret(password)}, *t)
	if err != nil {
		return nil, fmt.Errorf("topic %s is on %s, but on no other group yet: %w", t.Name, s.info.Config.BrokerName, err)
	} else if len(refusals) > 0 {
		return nil, errNotEverywhere(t.Name, refusals)
	}
	detail, err := s.describeTopicAndGroups(t)
	return ClusterTopic{TopicDetail: detail, Brokers: orEmpty(took)}, err
}

func errNotEverywhere(topic string, refusals []error) error {
	all := errors.Join(refusals...)
	reasons := strings.ReplaceAll(all.Error(), "\n", "; ")
	if errors.Is(all, auth.ErrDenied) {
		return errorf(http.StatusForbidden, "topic %s is not on every group, as each has its own users and rules: %s", topic, reasons)
	}
	return errorf(http.StatusServiceUnavailable, "topic %s is not on every group yet, so repeat this: %s", topic, reasons)
}

// change answers with the group as a change has left it.
func (s *server) change(c *call, change func(context.Context) error) (any, error) {
	c.yieldTurnIfSmall()
	ctx, cancel := context.WithTimeout(c.r.Context(), changePatience)
	defer cancel()
	if err := change(ctx); err != nil {
		return nil, err
	}
	return s.cluster(c)
}

func (s *server) addMember(c *call) (any, error) {
	var request Addition
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return s.change(c, func(ctx context.Context) error { return s.node.AddMember(ctx, request) })
}

func (s *server) removeMember(c *call) (any, error) {
	return s.change(c, func(ctx context.Context) error { return s.node.RemoveMember(ctx, c.r.PathValue("member")) })
}

func (s *server) transferLeader(c *call) (any, error) {
	var request Transfer
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return s.change(c, func(ctx context.Context) error { return s.node.TransferLeader(ctx, request.To) })
}

func (s *server) planTakeover(c *call) (any, error) { return s.node.PlanTakeover(c.r.Context()) }

// promote acts only on the takeover that the caller was shown, so a request that is repeated starts no second epoch.
func (s *server) promote(c *call) (any, error) {
	var request Promotion
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if request.Epoch == nil {
		return nil, errorf(http.StatusBadRequest,
			"a takeover can lose acknowledged messages: GET this route to see what is at stake, and send its epoch as confirmEpoch")
	}
	return s.change(c, func(ctx context.Context) error {
		s.takeover.Lock()
		defer s.takeover.Unlock()
		plan, err := s.node.PlanTakeover(ctx)
		if err != nil {
			return err
		} else if plan.Epoch != *request.Epoch {
			return errorf(http.StatusConflict, "a takeover would now start epoch %d, and epoch %d was confirmed: nothing was changed", plan.Epoch, *request.Epoch)
		}
		return s.node.Promote(ctx)
	})
}
