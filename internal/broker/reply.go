package broker

import (
	"bytes"

	"github.com/varvemq/varve/internal/message"
)

const (
	// replyTopicSuffix follows the cluster's name in that of the topic to which clients send replies.
	replyTopicSuffix = "_REPLY_TOPIC"

	propertyReplyTo   = "REPLY_TO_CLIENT"
	propertyRepliedAt = "PUSH_REPLY_TIME"
)

// Requester is a producer that can be handed the reply to a request.
type Requester interface {
	Producer
	// User names who is on the connection. It is empty while authentication is off, and must not block.
	User() string
	// Deliver sends the reply, and then calls done exactly once, with nil if the client took it.
	// Neither may block, and Deliver must not keep the reply.
	Deliver(reply *Send, at int64, done func(error))
}

// ReplyTopic names the topic to which clients send replies.
func (b *Broker) ReplyTopic() string { return b.config.ClusterName + replyTopicSuffix }

// NoteRequest looks at a message that a connection sends. If that is a request from a client of which no
// heartbeat has told yet, as after a failover, its replies go to this connection.
func (b *Broker) NoteRequest(from Requester, properties message.Properties) {
	if !bytes.Contains(properties, []byte(propertyReplyTo)) {
		return
	}
	id, all := string(properties.Get(propertyReplyTo)), &b.producers
	if checkClientID(id) != nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	// A connection that has named itself is only passing on another's request.
	if all.byClient[id] == nil && all.connection(from).client.ID == "" {
		all.routeReplies(id, from)
	}
}

// routeReplies makes p the connection of one client id, unless another user's has it. The caller holds mu.
func (all *producers) routeReplies(id string, p Requester) {
	if holder := all.byClient[id]; holder != nil && holder.User() != p.User() {
		return
	}
	all.endReplies(p)
	all.connections[p].repliesTo, all.byClient[id] = id, p
}

func (all *producers) endReplies(p Producer) {
	if id := all.connections[p].repliesTo; Producer(all.byClient[id]) == p {
		delete(all.byClient, id)
	}
}

// SendReply accepts a reply for the client that it names, or refuses it. Once accepted it is replied to exactly
// twice, in either order: when that client has taken it, with no receipt, and when it is stored, as a send is.
// With storeReplyMessageEnable off, the second has no receipt either.
func (w *Writer) SendReply(s *Send, token uint64) error {
	b, id := w.broker, s.Properties.Get(propertyReplyTo)
	if err := b.checkReply(s); err != nil {
		return err
	} else if id == nil {
		return refuse(Illegal, "a reply names the client that made the request in %s, and this one does not", propertyReplyTo)
	}
	b.producers.mu.RLock()
	to, connected := b.producers.byClient[string(id)]
	b.producers.mu.RUnlock()
	if !connected {
		return refuse(NotFound, "client %.255q, which made the request, is not connected as a producer; the reply was not stored", id)
	}
	now, reply, client := b.now().UnixMilli(), *s, string(id)
	reply.Properties = s.Properties.With(propertyRepliedAt, decimal(now))
	if !b.config.StoreReplies {
		w.to.Reply(token, Receipt{}, nil)
	} else if err := w.Send(&reply, token); err != nil {
		return err
	}
	to.Deliver(&reply, now, func(err error) {
		if err != nil {
			err = refuse(Internal, "the reply may not have reached client %.255q: %v", client, err)
		}
		w.to.Reply(token, Receipt{}, err)
		w.to.Flush()
	})
	return nil
}

// checkReply holds a reply to the limits of a send, even if it is not stored.
func (b *Broker) checkReply(s *Send) error {
	switch {
	case s.Batch:
		return refuse(Illegal, "replies cannot be sent in a batch")
	case len(s.Body) > b.Config().MessageBytesMax:
		return refuse(Illegal, "the body has %d bytes, and maxMessageSize is %d", len(s.Body), b.Config().MessageBytesMax)
	case len(s.Properties) > message.PropertiesBytesMax:
		return errProperties(len(s.Properties), message.PropertiesBytesMax)
	}
	return CheckTopicName(string(s.Topic))
}
