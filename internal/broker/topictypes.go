package broker

import (
	"strings"
)

// MessageType is a kind of message, as the topic attribute message.type names it.
type MessageType string

// The types that a topic can be held to.
const (
	AnyType         MessageType = ""
	NormalType      MessageType = "NORMAL"
	FIFOType        MessageType = "FIFO"
	DelayType       MessageType = "DELAY"
	TransactionType MessageType = "TRANSACTION"
)

// TypeOf returns the one type that a topic takes from producers that state their messages' type, or AnyType.
func (b *Broker) TypeOf(topic string) MessageType {
	if t := b.topic(topic); t != nil {
		declared := t.Attributes["message.type"]
		for _, known := range [...]MessageType{NormalType, FIFOType, DelayType, TransactionType} {
			if strings.EqualFold(declared, string(known)) {
				return known
			}
		}
	}
	return AnyType
}
