package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/varvemq/varve/internal/config"
)

func openHDFS(where config.Location) (provider, error) {
	options, err := hdfsOptions(where)
	if err != nil {
		return nil, err
	}
	return &hadoop{where, newHDFSConnector(options), newDetacher()}, nil
}

// hadoop is a store of files in HDFS.
type hadoop struct {
	where     config.Location
	connector *hdfsConnector
	calls     detacher
}

func (h *hadoop) String() string { return h.where.String() }

// URL leaves out a list of name nodes, which Hadoop cannot read: an engine then takes its default file system.
func (h *hadoop) URL() string {
	if strings.Contains(h.where.Host, ",") {
		return "hdfs://" + h.where.Path
	}
	return h.where.String()
}

func (h *hadoop) Create(context.Context, string, []byte) error {
	return fmt.Errorf("%w: the HDFS client has no rename that spares an existing file", errors.ErrUnsupported)
}

func (h *hadoop) Close() error {
	h.connector.stop()
	return nil
}

func (h *hadoop) path(name string) string { return path.Join(h.where.Path, name) }

func (h *hadoop) run(ctx context.Context, buf []byte, call func(*hdfsClient, *loan) error) error {
	return h.calls.lend(ctx, buf, func(lent *loan) error {
		client, err := h.connector.connect(ctx)
		if err != nil {
			return err
		}
		err = call(client, lent)
		var remote hdfs.Error
		if errors.As(err, &remote) {
			switch path.Ext(remote.Exception()) {
			case ".FileNotFoundException":
				return fs.ErrNotExist
			case ".ParentNotDirectoryException":
				return syscall.ENOTDIR
			}
		}
		return err
	})
}

func (h *hadoop) Put(ctx context.Context, name string, data []byte) error {
	final := h.path(name)
	return h.run(ctx, data, func(client *hdfsClient, data *loan) error {
		if err := client.MkdirAll(path.Dir(final), 0o750); err != nil {
			return err
		}
		temp := tempName(final)
		err := client.write(ctx, temp, data)
		if err == nil {
			err = ctx.Err() // whoever gave up may have deleted the name since
		}
		if err == nil {
			err = client.Rename(temp, final)
		}
		if err != nil {
			_ = client.Remove(temp)
		}
		if hdfs.IsErrWritePipelineFailed(err) {
			return fmt.Errorf("a data node is down or full: %w", err)
		}
		return err
	})
}

// write makes a file of one block, since a sync reaches only the block that is open.
func (c *hdfsClient) write(ctx context.Context, name string, data *loan) error {
	size := len(data.buf)
	blockBytes := max(c.defaults.BlockSize, (int64(size)>>20+1)<<20)
	f, err := c.CreateFile(name, c.defaults.Replication, blockBytes, 0o640)
	if err != nil {
		return err
	}
	if err := c.checkReplicated(name); err != nil {
		return err
	}
	err = data.drain(func(piece []byte, _ int64) (err error) {
		if len(piece) > 0 {
			_, err = f.Write(piece)
		}
		return err
	})
	if err == nil {
		err = f.Hsync()
	}
	if err == nil {
		err = complete(ctx, f)
	}
	if err != nil {
		_ = f.Abandon()
		return err
	}
	info, err := c.Stat(name)
	if err != nil {
		return err
	}
	return checkSize(info.Size(), size, nil)
}

// checkReplicated refuses a new file that has inherited erasure coding. The client would write each stripe as a replica.
func (c *hdfsClient) checkReplicated(name string) error {
	info, err := c.Stat(name)
	if err != nil {
		return err
	}
	if status, _ := info.Sys().(*hdfs.FileStatus); status.GetEcPolicy() != nil {
		return errors.New("the directory is erasure-coded, which is not supported: give the store one with hdfs ec -setPolicy -replicate")
	}
	return nil
}

// complete closes a file, which the name node allows once the data nodes have reported its block.
func complete(ctx context.Context, f *hdfs.FileWriter) error {
	for pause := 2 * time.Millisecond; ; pause *= 2 {
		if err := f.Close(); !hdfs.IsErrReplicating(err) || pause > nameNodeTimeout/2 {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (h *hadoop) ReadAt(ctx context.Context, name string, dst []byte, offset int64) error {
	return orNotFound(h.run(ctx, dst, func(client *hdfsClient, dst *loan) error {
		f, err := client.Open(h.path(name))
		if err != nil {
			return err
		}
		defer f.Close()
		switch info := f.Stat(); {
		case info.IsDir():
			return ErrNotFound
		case offset+int64(len(dst.buf)) > info.Size():
			return ErrShort
		}
		return dst.fill(func(piece []byte, at int64) error {
			_, err := f.ReadAt(piece, offset+at)
			return err
		})
	}))
}

func (h *hadoop) Stat(ctx context.Context, name string) (Info, error) {
	var found fs.FileInfo
	err := h.run(ctx, nil, func(client *hdfsClient, _ *loan) (err error) {
		found, err = client.Stat(h.path(name))
		return err
	})
	if err != nil {
		return Info{}, orNotFound(err)
	}
	return describeObject(name, found)
}

func (h *hadoop) List(ctx context.Context, dir string, _ bool, visit func(Info) error) error {
	var f *hdfs.FileReader // of a directory, so it holds nothing to close
	err := h.run(ctx, nil, func(client *hdfsClient, _ *loan) (err error) {
		f, err = client.Open(h.path(dir))
		return err
	})
	if err != nil || !f.Stat().IsDir() {
		return unlessMissing(err)
	}
	for {
		var batch []fs.FileInfo
		err := h.run(ctx, nil, func(*hdfsClient, *loan) (err error) {
			batch, err = f.Readdir(listBatch)
			return err
		})
		if err == io.EOF { //nolint:errorlint // a wrapped one is a broken connection, not the end of the list
			return nil
		} else if err != nil {
			return unlessMissing(err)
		}
		for _, found := range batch {
			if err := visit(describe(join(dir, found.Name()), found)); err != nil {
				return err
			}
		}
	}
}

func (h *hadoop) Delete(ctx context.Context, name string) error {
	err := h.run(ctx, nil, func(client *hdfsClient, _ *loan) error { return client.Remove(h.path(name)) })
	if errors.Is(err, syscall.ENOTEMPTY) {
		return nil
	}
	return unlessMissing(err)
}
