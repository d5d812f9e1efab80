package namesrv

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/varvemq/varve/internal/fastjson"
	"github.com/varvemq/varve/internal/state"
)

const (
	masterID = 0
	// brokerTopicsMax bounds the topics of one registration.
	brokerTopicsMax = 200_000
	// permMax has every bit that RocketMQ defines.
	permMax = 15
)

// queues is one broker's part of a topic's route. Its zero value has nothing to read or write.
type queues struct {
	Perm    int32 `json:"perm"`
	Read    int32 `json:"readQueueNums"`
	SysFlag int32 `json:"topicSysFlag"`
	Write   int32 `json:"writeQueueNums"`
}

func (q queues) writable() bool { return q.Perm&state.PermWrite != 0 && q.Write > 0 }

func checkTopic(name string, q queues) error {
	if min(q.Read, q.Write, q.Perm) < 0 || max(q.Read, q.Write) > state.QueuesPerTopicMax || q.Perm > permMax {
		return fmt.Errorf("topic %.40q needs 0 to %d queues and a permission of 0 to %d", name, state.QueuesPerTopicMax, permMax)
	}
	return checkName("a topic name", name)
}

// brokerData is the addresses of one broker name, by broker id.
type brokerData struct {
	cluster, name string
	addresses     map[int64]string
}

// holder is a broker that has a topic.
type holder struct {
	brokerData
	queues
}

// append describes the broker. Older clients expect its ids as bare keys, which is not JSON, and the
// Go client cuts brokerAddrs apart by hand, so there must be no white space.
func (b brokerData) append(body []byte, standardJSON bool) []byte {
	body = append(body, `{"brokerAddrs":{`...)
	for i, id := range slices.Sorted(maps.Keys(b.addresses)) {
		key := strconv.FormatInt(id, 10)
		if standardJSON {
			key = strconv.Quote(key)
		}
		body = fmt.Appendf(separate(body, i), "%s:%s", key, encode(b.addresses[id]))
	}
	return fmt.Appendf(body, `},"brokerName":%s,"cluster":%s}`, encode(b.name), encode(b.cluster))
}

func separate(body []byte, index int) []byte {
	if index > 0 {
		return append(body, ',')
	}
	return body
}

func encode(plain any) []byte {
	data, _ := json.Marshal(plain) // strings and numbers always encode
	return data
}

type queueData struct {
	Broker string `json:"brokerName"`
	queues
}

func encodeRoute(holders []holder, standardJSON bool) []byte {
	body, parts := []byte(`{"brokerDatas":[`), make([]queueData, len(holders))
	for i, h := range holders {
		body, parts[i] = h.append(separate(body, i), standardJSON), queueData{h.name, h.queues}
	}
	return fmt.Appendf(body, `],"filterServerTable":{},"queueDatas":%s}`, encode(parts))
}

func encodeCluster(brokers []brokerData) []byte {
	body, clusters := []byte(`{"brokerAddrTable":{`), map[string][]string{}
	for i, b := range brokers {
		body = b.append(fmt.Appendf(separate(body, i), "%s:", encode(b.name)), false)
		clusters[b.cluster] = append(clusters[b.cluster], b.name)
	}
	return fmt.Appendf(body, `},"clusterAddrTable":%s}`, encode(clusters))
}

func encodeTopics(names []string) []byte {
	slices.Sort(names)
	return fmt.Appendf(nil, `{"topicList":%s}`, encode(append([]string{}, slices.Compact(names)...)))
}

// routeBody is what is read of another name service's route.
type routeBody struct {
	Queues []queueData `json:"queueDatas"`
}

// clusterBody is what is read of another name service's brokers.
type clusterBody struct {
	Brokers map[string]struct {
		Cluster   string           `json:"cluster"`
		Addresses map[int64]string `json:"brokerAddrs"`
	} `json:"brokerAddrTable"`
}

// decodeLoose reads JSON in which numbers may be keys.
func decodeLoose(body []byte, into any) error {
	return json.Unmarshal(fastjson.QuoteKeys(body), into)
}

// dataVersion names one state of a broker's topics. Between two masters, the higher State wins.
type dataVersion struct {
	Counter int64 `json:"counter"`
	State   int64 `json:"stateVersion"`
	Time    int64 `json:"timestamp"`
}

// registerBody is the body of a registration.
type registerBody struct {
	FilterServers [0]string `json:"filterServerList"`
	Wrapper       struct {
		Version dataVersion `json:"dataVersion"`
		Topics  topicTable  `json:"topicConfigTable"`
	} `json:"topicConfigSerializeWrapper"`
}

// topicTable is a broker's part of every route, by topic.
type topicTable map[string]queues

// MarshalJSON repeats each name in its value, which is where RocketMQ reads it.
func (t topicTable) MarshalJSON() ([]byte, error) {
	type topicConfig struct {
		Name string `json:"topicName"`
		queues
	}
	named := make(map[string]topicConfig, len(t))
	for name, q := range t {
		named[name] = topicConfig{name, q}
	}
	return json.Marshal(named)
}

// UnmarshalJSON checks each topic, and their number, before it keeps it.
func (t *topicTable) UnmarshalJSON(data []byte) error {
	in := json.NewDecoder(bytes.NewReader(data))
	if open, err := in.Token(); err != nil || open != json.Delim('{') {
		return errors.New("topicConfigTable is not an object")
	}
	*t = topicTable{}
	for in.More() {
		if len(*t) == brokerTopicsMax {
			return fmt.Errorf("a broker may register %d topics", brokerTopicsMax)
		}
		key, err := in.Token()
		if err != nil {
			return err
		}
		name, _ := key.(string)
		var q queues
		if err := in.Decode(&q); err != nil {
			return err
		}
		if err := checkTopic(name, q); err != nil {
			return err
		}
		(*t)[name] = q
	}
	return nil
}
