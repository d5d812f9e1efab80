package broker_test

import (
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/broker"
)

func TestSubscriptionsAreLoggedOnlyUpToTheirLimit(t *testing.T) {
	r := start(t)
	for group, want := range map[string]int{"fits": 1, "over": 0} {
		joining := broker.Consumer{Group: group, Subscriptions: []broker.Subscription{{Topic: "orders", Expression: strings.Repeat("x", 16<<10-len("orders")+1-want)}}}
		r.join(new(peer), "a", joining)
		r.send(orders, "logged after it")
		stored, _ := r.Group(group)
		r.equal("the subscriptions of "+group, len(stored.Filters), want)
	}
}
