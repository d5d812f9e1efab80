package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strings"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/varvemq/varve/internal/config"
)

// A node that is silent for this long is given up for another. Both are below the default
// timeout of a request, so that one request can outlast a node that hangs.
const (
	nameNodeTimeout = 10 * time.Second
	dataNodeTimeout = 20 * time.Second
)

const nameNodePort = "8020"

// hdfsOptions completes a location from Hadoop's own settings, if the environment names any.
func hdfsOptions(where config.Location) (options hdfs.ClientOptions, err error) {
	conf, err := hadoopconf.LoadFromEnvironment()
	if err != nil {
		return options, fmt.Errorf("read Hadoop's settings: %w", err)
	}
	if options = hdfs.ClientOptionsFromConf(conf); options.KerberosClient != nil {
		return options, errors.New("the cluster's settings ask for Kerberos, which is not supported yet")
	}
	if where.Host != "" {
		if options.Addresses = conf.NamenodesForNameservice(where.Host); options.Addresses == nil {
			options.Addresses = strings.Split(where.Host, ",")
		}
	}
	if len(options.Addresses) == 0 {
		return options, errors.New("no name node: put one in the URL, or set HADOOP_CONF_DIR")
	}
	for i, address := range options.Addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			options.Addresses[i] = address + ":" + nameNodePort
		}
	}
	if options.User = cmp.Or(where.User, os.Getenv("HADOOP_USER_NAME")); options.User == "" {
		current, err := user.Current()
		if err != nil {
			return options, fmt.Errorf("no user: add ?user= to the URL: %w", err)
		}
		options.User = current.Username
	}
	// DatanodeRecovery stays off: it never tells the name node of the pipeline that it has made.
	options.NamenodeReadTimeout, options.NamenodeWriteTimeout = nameNodeTimeout, nameNodeTimeout
	return options, nil
}

// hdfsConnector makes the one client of a store when it is first needed. That client then moves
// from name node to name node by itself.
type hdfsConnector struct {
	options hdfs.ClientOptions
	open    context.Context
	stop    context.CancelFunc

	mu     sync.Mutex
	client *hdfsClient
}

type hdfsClient struct {
	*hdfs.Client
	defaults hdfs.ServerDefaults
}

func newHDFSConnector(options hdfs.ClientOptions) *hdfsConnector {
	c := &hdfsConnector{options: options}
	c.open, c.stop = context.WithCancel(context.Background())
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		return (&net.Dialer{Timeout: dialTimeout}).DialContext(c.open, network, address)
	}
	c.options.NamenodeDialFunc = dial
	c.options.DatanodeDialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatient{conn}, nil
	}
	return c
}

func (c *hdfsConnector) connect(ctx context.Context) (*hdfsClient, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(ctx.Err(), c.open.Err()); err != nil || c.client != nil {
		return c.client, err
	}
	client, err := hdfs.NewClient(c.options)
	if err != nil {
		return nil, err
	}
	// The client caches the defaults without a lock, so they are fetched before it is shared.
	defaults, err := client.ServerDefaults()
	if err != nil {
		_ = client.Close()
		addresses := c.options.Addresses // the first may be one that hangs
		c.options.Addresses = append(addresses[1:], addresses[0])
		return nil, err
	}
	// Closing waits for a call that may hang, so nobody waits for that.
	context.AfterFunc(c.open, func() { _ = client.Close() })
	c.client = &hdfsClient{client, defaults}
	return c.client, nil
}

// impatient fails a read or write that makes no progress. A deadline for a whole
// file would have passed by the time that the client turned to the next replica.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(dataNodeTimeout))
	return c.Conn.Read(p)
}

func (c impatient) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(dataNodeTimeout))
	return c.Conn.Write(p)
}
