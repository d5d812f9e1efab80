package blob_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
)

// mocked opens a bucket whose every connection, with TLS or without, goes in plain to handler on loopback.
func mocked(t *testing.T, url string, handler http.Handler) blob.Store {
	t.Helper()
	for _, name := range []string{"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} {
		t.Setenv(name, "")
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	store, err := blob.OpenThrough(config.Place{URL: url, AccessKey: mockKey, SecretKey: mockSecret},
		&http.Transport{DialContext: dial, DialTLSContext: dial})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestOSSMeetsTheContractOnAMock(t *testing.T) {
	blobtest.Contract(t, func(t *testing.T) blob.Store {
		return mocked(t, "oss://tier/a/b?region=cn-hangzhou", &ossMock{
			host: "tier.s3.oss-cn-hangzhou.aliyuncs.com", region: "cn-hangzhou",
			objects: map[string][]byte{"a/b/": nil, "a/bc": nil},
		})
	})
}

func TestRequestsAreAddressedAndSigned(t *testing.T) {
	for url, want := range map[string][3]string{
		"oss://tier?region=oss-cn-beijing":                          {"tier.s3.oss-cn-beijing.aliyuncs.com", "cn-beijing", "k"},
		"oss://tier?endpoint=oss-cn-beijing-internal.aliyuncs.com":  {"tier.oss-cn-beijing-internal.aliyuncs.com", "cn-beijing", "k"},
		"oss://tier/p?endpoint=http://s3.oss-us-west-1.example:81":  {"tier.s3.oss-us-west-1.example:81", "us-west-1", "p/k"},
		"oss://tier?endpoint=private.example":                       {"tier.private.example", "aws-global", "k"},
		"s3://tier/p?region=eu-west-1":                              {"tier.s3.eu-west-1.amazonaws.com", "eu-west-1", "p/k"},
		"s3://tier?region=cn-north-1":                               {"tier.s3.cn-north-1.amazonaws.com.cn", "cn-north-1", "k"},
		"s3://tier?endpoint=http://minio.example:9000":              {"minio.example:9000", "us-east-1", "tier/k"},
		"s3://tier?endpoint=s3.example&path-style=false&region=one": {"tier.s3.example", "one", "k"},
	} {
		mock := &ossMock{host: want[0], region: want[1], objects: map[string][]byte{}}
		if err := mocked(t, url, mock).Put(t.Context(), "k", []byte("x")); err != nil || mock.objects[want[2]] == nil {
			t.Errorf("%s: got %v and %q, want %q", url, err, mock.objects, want)
		}
	}
}

func TestAPutIsOneRequestAndIsVerified(t *testing.T) {
	const tagOfX = `"9dd4e461268c8034f5c8564e155c67a6"`
	for _, c := range []struct {
		status      int
		tag, stored string
		requests    int32
		want        string
	}{
		{200, tagOfX, "", 1, "<nil>"},
		{200, `"encrypted"`, "1", 2, "<nil>"},
		{200, `"cut"`, "0", 2, "has 0 bytes of the 1"},
		{200, "", "", 3, "does not have it"},
		{503, "", "", 1, "put s3://tier/k: SlowDown: refused by the mock"},
	} {
		var requests atomic.Int32
		err := mocked(t, "s3://tier?endpoint=s3.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			switch {
			case c.status != 200:
				refuse(w, c.status, "SlowDown")
			case r.Method == http.MethodPut:
				w.Header().Set("ETag", c.tag)
			case c.stored == "":
				refuse(w, http.StatusNotFound, "NoSuchKey")
			default:
				w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
				w.Header().Set("Content-Length", c.stored)
			}
		})).Put(t.Context(), "k", []byte("x"))
		if !strings.Contains(fmt.Sprint(err), c.want) || errors.Is(err, blob.ErrNotFound) || requests.Load() != c.requests {
			t.Errorf("%+v: got %v after %d requests", c, err, requests.Load())
		}
	}
}

// A caller takes ErrNotFound and ErrShort for damage, so a server's trouble must be neither.
func TestABadReplyIsNeitherDataNorDamage(t *testing.T) {
	for name, reply := range map[string]func(http.ResponseWriter){
		"no bucket":     func(w http.ResponseWriter) { refuse(w, http.StatusNotFound, "NoSuchBucket") },
		"range ignored": func(w http.ResponseWriter) { fmt.Fprint(w, "0123456789") },
		"no length":     func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"other range": func(w http.ResponseWriter) {
			w.Header().Set("Content-Range", "bytes 3-9/10")
			fmt.Fprint(w, "3456789")
		},
		"cut off": func(w http.ResponseWriter) {
			w.Header().Set("Content-Range", "bytes 4-7/10")
			w.Header().Set("Content-Length", "4")
			fmt.Fprint(w, "45")
		},
	} {
		err := mocked(t, "s3://tier?endpoint=s3.example", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			reply(w)
		})).ReadAt(t.Context(), "k", make([]byte, 4), 4)
		if err == nil || errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrShort) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyTheStoreCanSayThatAnObjectIsMissing(t *testing.T) {
	for want, reply := range map[string]http.HandlerFunc{
		"any proxy":    http.NotFound,
		"NoSuchBucket": func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "NoSuchBucket") },
	} {
		store := mocked(t, "s3://tier?endpoint=s3.example", reply)
		_, err := store.Stat(t.Context(), "k")
		for _, err := range []error{err, store.ReadAt(t.Context(), "k", make([]byte, 1), 0), store.Delete(t.Context(), "k"), store.Put(t.Context(), "k", nil)} {
			if errors.Is(err, blob.ErrNotFound) || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestAnObjectIsNotMissingForAProxyThatFailsOnlyItsHead(t *testing.T) {
	for failures, want := range map[int32]string{1: "<nil>", 2: "any proxy"} {
		var heads atomic.Int32
		store := mocked(t, "s3://tier?endpoint=s3.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead && heads.Add(1) <= failures {
				http.NotFound(w, r)
			} else {
				http.ServeContent(w, r, "", time.Unix(1, 0), strings.NewReader("abc"))
			}
		}))
		if info, err := store.Stat(t.Context(), "k"); !strings.Contains(fmt.Sprint(err), want) || err == nil && info.Size != 3 {
			t.Errorf("after %d failures: got %+v and %v, want %s", failures, info, err, want)
		}
	}
}

func TestStoresOpenAndTimeOutWhileTheServerHangs(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", t.TempDir())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			defer conn.Close()
			go func() { _, _ = io.Copy(io.Discard, conn) }()
		}
	}()
	for _, url := range []string{"s3://tier?endpoint=http://%s", "hdfs://%s/tier?user=u"} {
		store, err := blob.Open(config.Place{URL: fmt.Sprintf(url, listener.Addr()), AccessKey: mockKey, SecretKey: mockSecret}, disk.OS())
		if err != nil {
			t.Fatal(err)
		}
		blobtest.WantTimeouts(t, store, "k", blobtest.Bytes(1<<20))
		store.Close()
	}
}
