package admin

import (
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/message"
)

// What a stock producer asks for when its topic does not exist yet.
const (
	templateTopic  = "TBW102"
	templateQueues = 4
)

func (s *server) send(c *call) (any, error) {
	var request Send
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if (request.Text == nil) == (request.Binary == nil) {
		return nil, errorf(http.StatusBadRequest, "a message needs either body or bodyBase64")
	}
	properties, err := request.encodeProperties()
	if err != nil {
		return nil, err
	}
	queue := int32(-1)
	set(&queue, request.Queue)
	if request.Queue != nil && queue < 0 {
		return nil, errorf(http.StatusBadRequest, "queue is %d: queues are numbered from 0", queue)
	}
	topic := c.r.PathValue("topic")
	receipt, err := s.broker.SendAndWait(&broker.Send{
		Topic:         []byte(topic),
		DefaultTopic:  []byte(templateTopic),
		DefaultQueues: templateQueues,
		Queue:         queue,
		BornTime:      time.Now().UnixMilli(),
		BornHost:      hostOf(c.r.RemoteAddr),
		StoreHost:     s.storeHost,
		Properties:    properties,
		Body:          request.Bytes(),
	})
	if err != nil {
		return nil, err
	}
	c.status = http.StatusCreated
	return Receipt{
		Topic:     topic,
		Queue:     receipt.Queue,
		Offset:    receipt.Offset,
		ID:        string(message.AppendID(nil, s.storeHost, receipt.Address)),
		Address:   int64(receipt.Address),
		UniqueKey: string(receipt.UniqueKey),
		Due:       timeOf(receipt.Due),
		Parked:    receipt.Parked,
	}, nil
}

func (m *Send) encodeProperties() (message.Properties, error) {
	for _, key := range m.Keys {
		if key == "" || strings.Contains(key, " ") {
			return nil, errorf(http.StatusBadRequest, "key %.64q is empty or has a space, which separates keys", key)
		}
	}
	all := copyOf(m.Properties)
	for name, value := range map[string]string{message.PropertyTags: m.Tag, message.PropertyKeys: strings.Join(m.Keys, " ")} {
		if value == "" {
			continue
		}
		if _, twice := all[name]; twice {
			return nil, errorf(http.StatusBadRequest, "property %s is also given as a tag or key", name)
		}
		all[name] = value
	}
	if err := m.addTimer(all); err != nil {
		return nil, err
	}
	var encoded message.Properties
	for _, name := range slices.Sorted(maps.Keys(all)) {
		value := all[name]
		if name == "" || value == "" || !message.ValidText(name) || !message.ValidText(value) {
			return nil, errorf(http.StatusBadRequest,
				"property %.64q: a name or value cannot be empty, or hold the bytes 0x01 and 0x02", name)
		}
		encoded = message.AppendProperty(encoded, name, value)
	}
	return encoded, nil
}

// timerProperties each ask for a delay, or say that one has been served.
var timerProperties = []string{
	message.PropertyDelayLevel, message.PropertyDelaySeconds, message.PropertyDelayMillis, message.PropertyDeliverAt, message.PropertyDue,
}

func (m *Send) addTimer(properties map[string]string) error {
	clash := slices.IndexFunc(timerProperties, func(name string) bool { return properties[name] != "" })
	switch {
	case m.DelayMs == nil && m.DeliverAt == nil:
	case m.DelayMs != nil && m.DeliverAt != nil:
		return errorf(http.StatusBadRequest, "a message takes delayMs or deliverAt, not both")
	case clash >= 0:
		return errorf(http.StatusBadRequest, "property %s cannot be given with a delay or a delivery time", timerProperties[clash])
	case m.DeliverAt != nil: // rounded up, so that it is never early
		properties[message.PropertyDeliverAt] = strconv.FormatInt(m.DeliverAt.Add(time.Millisecond-1).UnixMilli(), 10)
	case *m.DelayMs < 0:
		return errorf(http.StatusBadRequest, "delayMs is %d: want 0 or more", *m.DelayMs)
	default:
		properties[message.PropertyDelayMillis] = strconv.FormatInt(*m.DelayMs, 10)
	}
	return nil
}

// hostOf returns host:port as a message holds it. A name has no place there, and becomes 0.0.0.0.
func hostOf(address string) netip.AddrPort {
	host, portText, _ := net.SplitHostPort(address)
	port, _ := strconv.ParseUint(portText, 10, 16)
	ip, err := netip.ParseAddr(host)
	if err != nil {
		ip = netip.IPv4Unspecified()
	}
	return netip.AddrPortFrom(ip.Unmap().WithZone(""), uint16(port))
}
