package fuzz

import (
	"context"
	"log/slog"
	"testing"
	"unicode/utf8"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/namesrv"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

const fromJava = "clusterName=DefaultCluster&brokerName=b&brokerAddr=127.0.0.1:1&brokerId=0&"

var nameServiceSeeds = []classicSeed{
	{103, fromJava + "haServerAddr=127.0.0.1:2&heartbeatTimeoutMillis=9000&bodyCrc32=0&compressed=false",
		`{"topicConfigSerializeWrapper":{"dataVersion":{"counter":1,"stateVersion":2},"topicConfigTable":{"t":{"perm":6,"readQueueNums":1},"TBW102":{}}}}`},
	{103, fromJava + "varveVersion=1&varveGroup=g&varveState=1&varveNameServices=127.0.0.1:3;[::1]:4&varveEndpoints=127.0.0.1:5", `{}`},
	{104, fromJava, ""},
	{322, fromJava, `{"counter":1,"timestamp":2}`},
	{904, fromJava, ""},
	{217, "topic=u", `{"queueDatas":[{"brokerName":"b","perm":6,"readQueueNums":1,"writeQueueNums":1}]}`},
	{wire.CodeDeleteRoute, "topic=t&clusterName=DefaultCluster", ""},
	{wire.CodeRoute, "topic=t&acceptStandardJsonOnly=true", ""},
	{wire.CodeClusterTopics, "cluster=DefaultCluster", ""},
	{wire.CodeClusterInfo, "", ""},
	{wire.CodeTopicList, "", ""},
	{wire.CodeSystemTopicList, "", ""},
}

// storeless is a node with neither a store nor a leader, so a name service has nobody to pass a request on to.
type storeless struct{}

func (storeless) Local() namesrv.Local         { return namesrv.Local{} }
func (storeless) Ports() (_, _ []string)       { return nil, nil }
func (storeless) Endpoints() []string          { return nil }
func (storeless) CatchUp(context.Context) bool { return false }
func (storeless) Changed() <-chan struct{}     { return nil }

// Each input meets a name service with one broker registered. It never announces itself, so it dials no address that it is told.
func FuzzNameServiceRequest(f *testing.F) {
	for i, seed := range nameServiceSeeds {
		f.Add(uint8(i), seed.fields, []byte(seed.body))
	}
	f.Fuzz(func(t *testing.T, kind uint8, text string, body []byte) {
		if len(text) > wire.HeaderBytesMax/2 {
			return
		}
		service, pipes := namesrv.New(storeless{}, config.Default(), slog.New(slog.DiscardHandler)), new(nodetest.Pipes)
		port, err := pipes.Listen("")
		ok(t, err)
		ended := make(chan error, 1)
		go func() { ended <- service.Serve(port) }()
		conn, err := pipes.Dial(t.Context(), "tcp", port.Addr().String())
		ok(t, err)
		client := wire.NewClient(conn, nil)
		for i, r := range []classicSeed{nameServiceSeeds[0], {nameServiceSeeds[int(kind)%len(nameServiceSeeds)].code, text, string(body)}} {
			answer, err := client.Call(t.Context(), wire.Request{Code: r.code, Encoding: wire.Binary, Fields: fieldsOf(r.fields), Body: []byte(r.body)})
			if ok(t, err); !utf8.ValidString(answer.Remark) || answer.Code != wire.Success && (i == 0 || answer.Remark == "") {
				t.Fatalf("request %d gets %d %q", r.code, answer.Code, answer.Remark)
			}
		}
		_ = client.Close() // it has no failure
		ok(t, service.Shutdown(t.Context()))
		ok(t, <-ended)
	})
}
