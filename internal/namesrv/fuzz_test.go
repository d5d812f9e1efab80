package namesrv

import (
	"maps"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/wire"
)

// A sender that is accepted goes into answers that clients cut apart by hand, and that other name services read.
func FuzzSender(f *testing.F) {
	f.Add("east", "broker-a", "[::1]:10911", "0", "1", "a:9876;;b:9876")
	f.Fuzz(func(t *testing.T, cluster, name, address, id, version, others string) {
		var frame wire.Frame
		for name, value := range map[string]string{
			"clusterName": cluster, "brokerName": name, "brokerAddr": address, "brokerId": id, fieldVersion: version, fieldGroup: "g", fieldNameServices: others,
		} {
			frame.Fields = append(frame.Fields, wire.Field{Name: []byte(name), Value: []byte(value)})
		}
		from, err := parseSender(&frame)
		if err != nil {
			return
		}
		broker := brokerData{from.cluster, from.name, map[int64]string{from.id: from.address}}
		var read clusterBody
		body := encodeCluster([]brokerData{broker})
		if err := decodeLoose(body, &read); err != nil || read.Brokers[name].Cluster != cluster || !maps.Equal(read.Brokers[name].Addresses, broker.addresses) {
			t.Fatalf("%s is read as %+v, %v", body, read, err)
		} else if strings.ContainsAny(string(body)+strings.Join(from.nameServices, ""), " \\;") {
			t.Fatalf("it gives %s and %q", body, from.nameServices)
		}
	})
}
