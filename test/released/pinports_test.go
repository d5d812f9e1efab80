package released

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

// serve runs a node with its ports, on an empty simulated disk unless adjust gives it another.
func serve(t *testing.T, adjust func(*node.Options)) *nodetest.Node {
	n := nodetest.New(t, func(c *config.Config) { c.RootDir = "/n0" })
	n.Adjust = func(o *node.Options) {
		if o.FS = simdisk.New(1); adjust != nil {
			adjust(o)
		}
	}
	n.Restart()
	return n
}

// classicSurface sends each request without its fields. Any answer but a refusal of that code shows that it is served.
func classicSurface(t *testing.T, pinned []string) (f facts) {
	n := serve(t, nil)
	for port, address := range map[string]string{"broker": n.Broker, "namesrv": n.NameService} {
		candidates := following(pinned, port+" serves ")
		for code := 0; code < 4000 && *pin; code++ {
			if candidates = append(candidates, fmt.Sprint(code)); code < 200 {
				candidates = append(candidates, fmt.Sprint(200_000+code))
			}
		}
		client, err := wire.Dial(t.Context(), address)
		ok(t, err)
		defer client.Close()
		for _, text := range candidates {
			code, err := strconv.Atoi(text)
			ok(t, err)
			answer, err := client.Call(t.Context(), wire.Request{Code: int32(code), Encoding: wire.JSON})
			if ok(t, err); answer.Code != wire.NotSupported || !strings.Contains(answer.Remark, text) {
				f.add("%s serves %d", port, code)
			}
		}
	}
	return f
}

func grpcSurface(t *testing.T, _ []string) (f facts) {
	conn, err := grpc.NewClient("passthrough:///"+serve(t, nil).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	ok(t, err)
	defer conn.Close()
	file := pb.File_messaging_proto
	for _, m := range listed(file.Services().Get(0).Methods()) {
		stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fmt.Sprintf("/%s/%s", m.Parent().FullName(), m.Name()))
		ok(t, err)
		_, _ = stream.SendMsg(new(emptypb.Empty)), stream.CloseSend() // their failure is the stream's status
		if status.Code(stream.RecvMsg(new(emptypb.Empty))) != codes.Unimplemented {
			f.add("rpc %s %s stream=%v %s stream=%v", m.FullName(), m.Input().Name(), m.IsStreamingClient(), m.Output().Name(), m.IsStreamingServer())
		}
	}
	describeProto(&f, file.Messages(), file.Enums())
	return f
}

func describeProto(f *facts, messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) {
	for _, e := range listed(enums) {
		for _, value := range listed(e.Values()) {
			f.add("value %s.%s %d", e.Name(), value.Name(), value.Number())
		}
	}
	for _, m := range listed(messages) {
		for _, field := range listed(m.Fields()) {
			kind := field.Kind().String()
			if field.Message() != nil {
				kind = string(field.Message().Name())
			} else if field.Enum() != nil {
				kind = string(field.Enum().Name())
			}
			f.add("field %s.%s %d %s %s", m.Name(), field.Name(), field.Number(), field.Cardinality(), kind)
		}
		describeProto(f, m.Messages(), m.Enums())
	}
}

func listed[T any](list interface {
	Len() int
	Get(int) T
}) (all []T) {
	for i := range list.Len() {
		all = append(all, list.Get(i))
	}
	return all
}
