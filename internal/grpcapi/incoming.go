package grpcapi

import (
	"bytes"
	"cmp"
	"io"
	"strconv"
	"unicode"

	"github.com/klauspost/compress/gzip"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/message"
)

const (
	// propertiesBytesMax leaves room in the stored message for what the broker adds.
	propertiesBytesMax = message.PropertiesBytesMax - 1<<10
	messageIDBytesMax  = 255
	// inflatingMax bounds the bodies that are being decompressed, whose size is not known yet.
	inflatingMax = 4
)

// incoming is a message of a send. It points into the request, and into the buffer given for its properties.
type incoming struct {
	topic, body []byte
	id, group   []byte
	properties  message.Properties
	keys        int // how many there are
	kind        broker.MessageType
	encoding    pb.Encoding
	bornTime    int64
	refusal     error // the first
}

// decode reads a Message. Its fields become the properties that a classic client would have sent.
func (m *incoming) decode(f fields) {
	var system fields
	for f.next() {
		switch f.id {
		case 1:
			_, m.topic = f.pair()
		case 2:
			m.addUserProperty(f.pair())
		case 3:
			system = f.inner()
		case 4:
			m.body = f.bytes
		}
	}
	m.decodeSystem(system)
	switch {
	case m.refusal != nil:
	case len(bytes.TrimSpace(m.id)) == 0 || len(m.id) > messageIDBytesMax:
		m.refuse(pb.Code_ILLEGAL_MESSAGE_ID, "a message id has 1 to %d bytes that are not all blank, and this one has %d", messageIDBytesMax, len(m.id))
	case len(m.body) == 0:
		m.refuse(pb.Code_MESSAGE_BODY_EMPTY, "the body is empty")
	}
}

func (m *incoming) decodeSystem(f fields) {
	var declared pb.MessageType
	var delayed bool
	all := f
	for f.next() {
		switch f.id {
		case 1:
			if bytes.IndexByte(f.bytes, '|') >= 0 {
				m.refuse(pb.Code_ILLEGAL_MESSAGE_TAG, "the tag %.64q has a |, which filters take for a separator", f.bytes)
			}
			m.addLabel(pb.Code_ILLEGAL_MESSAGE_TAG, "tag", message.PropertyTags, f.text())
		case 2:
			m.keys++
		case 3:
			m.id = f.text()
			m.addLabel(pb.Code_ILLEGAL_MESSAGE_ID, "message id", message.PropertyUniqueKey, m.id)
		case 5:
			m.encoding = pb.Encoding(f.number)
		case 6:
			declared = pb.MessageType(f.number)
		case 7:
			m.bornTime = f.millis()
		case 8:
			m.addLabel(pb.Code_BAD_REQUEST, "born host", propertyBornHost, bytes.TrimSpace(f.text()))
		case 11:
			delayed = true
			m.addNumber(message.PropertyDeliverAt, f.millis())
		case 17:
			m.group = f.text()
			m.addLabel(pb.Code_ILLEGAL_MESSAGE_GROUP, "message group", propertyGroup, m.group)
		case 18:
			m.addLabel(pb.Code_BAD_REQUEST, "trace context", propertyTrace, bytes.TrimSpace(f.text()))
		case 19:
			m.addNumber(message.PropertyImmunity, (f.millis()+999)/1000)
		case 21:
			if len(f.bytes) > 0 {
				m.refusal = errLite
			}
		case 22:
			m.refusal = errPriority
		}
	}
	if m.keys > 0 {
		m.addKeys(all)
	}
	switch {
	case declared == pb.MessageType_LITE:
		m.refusal = errLite
	case declared == pb.MessageType_PRIORITY:
		m.refusal = errPriority
	case declared == pb.MessageType_TRANSACTION:
		m.kind = broker.TransactionType
		m.add([]byte(message.PropertyHalf), []byte("true"))
		m.add([]byte(message.PropertyProducerGroup), m.topic)
	case delayed:
		m.kind = broker.DelayType
	case len(m.group) > 0:
		m.kind = broker.FIFOType
	default:
		m.kind = broker.NormalType
	}
}

func (m *incoming) refuse(code pb.Code, format string, values ...any) {
	m.refusal = cmp.Or(m.refusal, refuse(code, format, values...))
}

func (m *incoming) hasRoom(bytes int) bool {
	if m.refusal == nil && len(m.properties)+bytes > propertiesBytesMax {
		m.refuse(pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the properties, tag and keys take more than %d bytes", propertiesBytesMax)
	}
	return m.refusal == nil
}

func (m *incoming) add(name, value []byte) {
	if len(value) > 0 && m.hasRoom(len(name)+len(value)+2) {
		m.properties = message.AppendProperty(m.properties, name, value)
	}
}

func (m *incoming) addNumber(name string, n int64) {
	var room [20]byte
	m.add([]byte(name), strconv.AppendInt(room[:0], n, 10))
}

func (m *incoming) addLabel(code pb.Code, what, name string, value []byte) {
	m.checkLabel(code, what, value)
	m.add([]byte(name), value)
}

func (m *incoming) checkLabel(code pb.Code, what string, value []byte) {
	if m.refusal == nil && len(value) > 0 && (hasControl(value) || len(bytes.TrimSpace(value)) == 0) {
		m.refuse(code, "the %s %.64q is blank or has a control character", what, value)
	}
}

func hasControl(text []byte) bool {
	for _, c := range text {
		if c < ' ' || c == unicode.MaxASCII {
			return true
		}
	}
	return false
}

// addKeys joins the keys, wherever they lie among the fields.
func (m *incoming) addKeys(f fields) {
	before := message.PropertyKeys + "\x01"
	for f.next() {
		if f.id != 2 || len(f.bytes) == 0 {
			continue
		}
		if m.checkLabel(pb.Code_ILLEGAL_MESSAGE_KEY, "key", f.text()); m.hasRoom(len(before) + len(f.bytes) + 1) {
			m.properties, before = append(append(m.properties, before...), f.bytes...), " "
		}
	}
	m.properties = m.properties.Terminated()
}

func (m *incoming) addUserProperty(name, value []byte) {
	switch {
	case m.refusal != nil:
	case reserved[string(name)]:
		m.refuse(pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property name %s is reserved", name)
	case len(name) == 0 || hasControl(name):
		m.refuse(pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property name %.64q is empty or has a control character", name)
	case bytes.IndexByte(value, 1) >= 0 || bytes.IndexByte(value, 2) >= 0:
		m.refuse(pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the value of property %.64q has a byte 1 or 2, which part the stored properties", name)
	default:
		m.add(name, value)
	}
}

// plainBodies makes each body what is stored. It takes the bytes that it has inflated from requestBytes, since they
// may have to wait for the disk.
func (p *Port) plainBodies(messages []incoming, bodyBytesMax int) (taken int, err error) {
	total := 0
	for i := range messages {
		m := &messages[i]
		if m.body, err = p.plainBody(m, bodyBytesMax); err != nil {
			return taken, err
		} else if total += len(m.body); total > p.sendBytesMax() {
			return taken, refuse(pb.Code_PAYLOAD_TOO_LARGE, "the bodies of a send, uncompressed, have more than the %d bytes that maxMessageSize allows", p.sendBytesMax())
		} else if m.encoding != pb.Encoding_GZIP {
			continue
		} else if !p.requestBytes.take(len(m.body), p.bytesMax()) {
			return taken, p.errCrowded()
		}
		taken += len(m.body)
	}
	return taken, nil
}

// plainBody returns what is stored. Classic consumers know no gzip, so that is undone here.
func (p *Port) plainBody(m *incoming, limit int) ([]byte, error) {
	body := m.body
	switch m.encoding {
	case pb.Encoding_ENCODING_UNSPECIFIED, pb.Encoding_IDENTITY:
	case pb.Encoding_GZIP:
		p.inflating <- struct{}{}
		defer func() { <-p.inflating }()
		plain, err := gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(plain, int64(limit)+1))
		}
		if err != nil {
			return nil, refuse(pb.Code_MESSAGE_CORRUPTED, "the body is marked as gzip, and is not: %v", err)
		}
	default:
		return nil, refuse(pb.Code_BAD_REQUEST, "the body encoding %d is unknown", m.encoding)
	}
	if len(body) > limit {
		return nil, refuse(pb.Code_MESSAGE_BODY_TOO_LARGE, "the body, uncompressed, has more than %d bytes, which is maxMessageSize", limit)
	}
	return body, nil
}
