package blob

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/varvemq/varve/internal/config"
)

const (
	dialTimeout = 10 * time.Second
	// idleTimeout is below that of S3, so that a request seldom meets a connection that is being closed.
	idleTimeout = 15 * time.Second
)

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: 64,
		DisableCompression:  true,
	}
}

// bucket is a store behind the S3 protocol.
type bucket struct {
	where     config.Location
	client    minio.Core
	keys      *keyring
	transport *http.Transport
	proof     atomic.Pointer[error] // nil until the server has been probed; see Create
}

// newBucket needs the endpoint of where. With no region, the first request asks the server for it.
func newBucket(where config.Location, keys *keyring, transport *http.Transport) (provider, error) {
	lookup := minio.BucketLookupAuto
	if where.PathStyle != nil {
		if lookup = minio.BucketLookupDNS; *where.PathStyle {
			lookup = minio.BucketLookupPath
		}
	}
	client, err := minio.New(where.Endpoint.Host, &minio.Options{
		Secure: where.Endpoint.Scheme == "https", Region: where.Region, BucketLookup: lookup,
		Creds: credentials.New(keys), Transport: transport,
		MaxRetries: 1, // attempts in all: the caller backs off, and shows that it does
	})
	if err != nil {
		return nil, err
	}
	client.SetS3EnableDualstack(false) // the plain names are the ones that private networks route
	return &bucket{where: where, client: minio.Core{Client: client}, keys: keys, transport: transport}, nil
}

func (b *bucket) String() string { return b.where.String() }

func (b *bucket) URL() string { return b.where.String() }

func (b *bucket) Close() error {
	b.transport.CloseIdleConnections()
	return nil
}

func (b *bucket) key(name string) string { return join(b.where.Path, name) }

func (b *bucket) Put(ctx context.Context, name string, data []byte) error {
	return b.put(ctx, name, data, minio.PutObjectOptions{})
}

// put sends a signed checksum for the server to check, and a plain body: not every server reads one in signed chunks.
func (b *bucket) put(ctx context.Context, name string, data []byte, options minio.PutObjectOptions) error {
	options.DisableContentSha256 = true
	if err := b.keys.refresh(ctx); err != nil {
		return err
	}
	sum := md5.Sum(data)
	body := &requestBody{data: bytes.NewReader(data)}
	defer body.revoke()
	stored, err := b.client.PutObject(ctx, b.where.Host, b.key(name), body, int64(len(data)),
		base64.StdEncoding.EncodeToString(sum[:]), "", options)
	if err != nil || strings.EqualFold(stored.ETag, hex.EncodeToString(sum[:])) {
		return explain(err)
	}
	// An encrypted object's tag is no checksum, so the reply has proved nothing yet.
	info, err := b.Stat(ctx, name)
	return checkSize(info.Size, len(data), err)
}

func checkSize(stored int64, sent int, err error) error {
	switch {
	case errors.Is(err, ErrNotFound):
		return errors.New("the store took the object, and does not have it")
	case err == nil && stored != int64(sent):
		return fmt.Errorf("the store has %d bytes of the %d that it took", stored, sent)
	}
	return err
}

// requestBody is data that can be taken back: a transport may read on after its request has failed.
type requestBody struct {
	mu   sync.Mutex
	data io.Reader
}

func (r *requestBody) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.data == nil {
		return 0, io.ErrClosedPipe
	}
	return r.data.Read(p)
}

func (r *requestBody) revoke() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.data = nil
}

func (b *bucket) ReadAt(ctx context.Context, name string, dst []byte, offset int64) error {
	var options minio.GetObjectOptions
	end := offset + int64(len(dst))
	if err := errors.Join(options.SetRange(offset, end-1), b.keys.refresh(ctx)); err != nil {
		return err
	}
	body, info, header, err := b.client.GetObject(ctx, b.where.Host, b.key(name), options)
	if err != nil {
		return explain(err)
	}
	defer body.Close()
	// OSS answers a range that passes the end with the whole object.
	first, last := int64(0), info.Size-1
	if given := header.Get("Content-Range"); given != "" {
		if _, err := fmt.Sscanf(given, "bytes %d-%d/", &first, &last); err != nil {
			return fmt.Errorf("the server sent the range %.40q", given)
		}
	} else if info.Size < 0 {
		return errors.New("the server sent neither a range nor a length")
	}
	switch {
	case last < end-1:
		return ErrShort
	case first != offset:
		return fmt.Errorf("the server sent bytes from %d, not from %d", first, offset)
	}
	_, err = io.ReadFull(body, dst)
	return err
}

func (b *bucket) Stat(ctx context.Context, name string) (Info, error) {
	if err := b.keys.refresh(ctx); err != nil {
		return Info{}, err
	}
	info, err := b.client.StatObject(ctx, b.where.Host, b.key(name), minio.StatObjectOptions{})
	if err = explain(err); errors.Is(err, errBare404) {
		// The reply to a HEAD never has a body, so only a GET can say what is missing.
		if err = b.ReadAt(ctx, name, make([]byte, 1), 0); err == nil || errors.Is(err, ErrShort) {
			// It has come meanwhile, or was there all along and the 404 was a proxy's.
			info, err = b.client.StatObject(ctx, b.where.Host, b.key(name), minio.StatObjectOptions{})
			err = explain(err)
		}
	}
	if err != nil {
		return Info{}, err
	}
	return Info{Name: name, Size: info.Size, Modified: info.LastModified}, nil
}

func (b *bucket) List(ctx context.Context, dir string, _ bool, visit func(Info) error) error {
	if err := b.keys.refresh(ctx); err != nil {
		return err
	}
	options := minio.ListObjectsOptions{Prefix: b.key(dir), MaxKeys: listBatch, FetchOwner: new(false)}
	if options.Prefix != "" {
		options.Prefix += "/"
	}
	for object := range b.client.ListObjectsIter(ctx, b.where.Host, options) {
		if object.Err != nil {
			return explain(object.Err)
		}
		base, inside := strings.CutPrefix(object.Key, options.Prefix)
		base, isDir := strings.CutSuffix(base, "/")
		if !inside || base == "" { // consoles mark a folder with an object
			continue
		}
		if err := visit(Info{Name: join(dir, base), Size: object.Size, Modified: object.LastModified, Dir: isDir}); err != nil {
			return err
		}
		if err := b.keys.refresh(ctx); err != nil {
			return err
		}
	}
	return ctx.Err() // the iterator may end without a word
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	if err := b.keys.refresh(ctx); err != nil {
		return err
	}
	err := explain(b.client.RemoveObject(ctx, b.where.Host, b.key(name), minio.RemoveObjectOptions{}))
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// errBare404 is what the client takes for NoSuchKey, though a proxy with no server behind it answers so too.
var errBare404 = errors.New("404 Not Found, and not in the words of an S3 server: check the endpoint, and any proxy before it")

// explain turns a server's refusal into one of our errors, or into one line that has its code.
func explain(err error) error {
	reply, ok := errors.AsType[minio.ErrorResponse](err)
	switch {
	case !ok:
		return err
	case reply.Code == minio.NoSuchKey && reply.XMLName.Local == "":
		return errBare404
	case reply.Code == minio.NoSuchKey:
		return ErrNotFound
	case reply.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return ErrShort
	case reply.StatusCode == http.StatusPreconditionFailed:
		return ErrExists
	case reply.StatusCode == http.StatusNotImplemented, reply.Code == minio.NotImplemented:
		return fmt.Errorf("%w: %.60s", errors.ErrUnsupported, reply.Code)
	case reply.Region != "" && reply.StatusCode < http.StatusForbidden:
		reply.Message += " The bucket is in the region " + reply.Region + "."
	}
	return fmt.Errorf("%.60s: %.300s", reply.Code, strings.Join(strings.Fields(reply.Message), " "))
}
