package admin

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"time"
)

// A backup is the answer to POST /backup, and the caller stores it. The broker so never writes where a caller says,
// and no credentials pass through this port. The answer is lines of JSON, each a backupLine; the bytes of a file
// follow its line.
const (
	backupFileBytesMax = 1 << 30
	backupLineBytesMax = 64 << 10
	// backupPatience is how long either side waits for the other to get on with one file.
	backupPatience = 10 * time.Minute
)

// Backup describes one that is complete.
type Backup struct {
	Home     string    `json:"home"` // the directory of its files
	Manifest string    `json:"manifest"`
	Broker   string    `json:"broker"`
	UpTo     time.Time `json:"upTo"`
	Bytes    int64     `json:"bytes"`
	Missing  int64     `json:"missingMessages"` // that the broker has lost
}

// BackupFile is one file of a backup. They must be stored in order, since the last makes the others count.
type BackupFile struct {
	Name  string `json:"name"`
	Size  int64  `json:"size"`
	CRC   uint32 `json:"crc32"`
	Done  int64  `json:"doneBytes"`
	Total int64  `json:"totalBytes"` // an estimate
}

// backupLine has one of its fields. The last line has Done or Error.
type backupLine struct {
	File  *BackupFile `json:"file,omitempty"`
	Done  *Backup     `json:"done,omitempty"`
	Error string      `json:"error,omitempty"`
}

// backup is not passed on to the leader, since that holds a whole answer in memory.
func (h *handler) backup(c *call, _ endpoint) error {
	if err := c.readBody(backupLineBytesMax); err != nil {
		return err
	} else if err := c.decode(&struct{}{}); err != nil {
		return err
	}
	if view := h.node.View(); !view.Serving {
		return errorf(http.StatusServiceUnavailable, "a backup is taken at the leader's own admin port, and the leader is %s (see varve cluster status)",
			cmp.Or(view.Leader, "unknown"))
	} else if !h.backingUp.TryLock() {
		return errorf(http.StatusConflict, "another backup is in progress")
	}
	defer h.backingUp.Unlock()
	ctx, cancel := context.WithCancelCause(c.r.Context())
	defer cancel(nil)
	go func() {
		select {
		case <-h.node.Stopping():
			cancel(errStopping)
		case <-ctx.Done():
		}
	}()

	control := http.NewResponseController(c.w)
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Cache-Control", "no-store")
	send := func(line backupLine, data []byte) error {
		_ = control.SetWriteDeadline(time.Now().Add(backupPatience))
		err := json.NewEncoder(c.w).Encode(line)
		if err == nil {
			_, err = c.w.Write(data)
		}
		return cmp.Or(err, control.Flush())
	}
	done, err := h.node.Backup(ctx, func(file BackupFile, data []byte) error {
		file.Size, file.CRC = int64(len(data)), crc32.ChecksumIEEE(data)
		return send(backupLine{File: &file}, data)
	})
	last := backupLine{Done: &done}
	if err != nil {
		noteFailure(c.w, err)
		last = backupLine{Error: cmp.Or(context.Cause(ctx), err).Error()}
	}
	_ = send(last, nil) // a client that has gone cannot be told
	return nil
}

// Backup hands put each file of a new backup. data is valid only during the call.
func (c *Client) Backup(ctx context.Context, put func(file BackupFile, data []byte) error) (Backup, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(backupPatience, func() { cancel(fmt.Errorf("nothing has moved for %v", backupPatience)) })
	defer silence.Stop()
	response, err := c.send(ctx, "POST", nil, []string{"backup"})
	if err != nil {
		return Backup{}, err
	}
	defer func() { _ = response.Body.Close() }()
	answer := bufio.NewReaderSize(response.Body, backupLineBytesMax)
	for data := []byte(nil); ; silence.Reset(backupPatience) {
		line, err := readBackupLine(answer, &data)
		switch {
		case err != nil:
			return Backup{}, fmt.Errorf("the backup from %s broke off: %w", c.address, cmp.Or(context.Cause(ctx), err))
		case line.Done != nil:
			return *line.Done, nil
		case line.File == nil:
			return Backup{}, &Error{Status: response.StatusCode, Text: line.Error}
		}
		if err := put(*line.File, data); err != nil {
			return Backup{}, err
		}
	}
}

func readBackupLine(answer *bufio.Reader, data *[]byte) (line backupLine, err error) {
	text, err := answer.ReadSlice('\n')
	if err != nil {
		return line, err
	} else if json.Unmarshal(text, &line) != nil || line == (backupLine{}) {
		return line, errors.New("its answer is not that of a Varve admin port")
	} else if line.File == nil {
		return line, nil
	}
	size := line.File.Size
	if size < 0 || size > backupFileBytesMax {
		return line, fmt.Errorf("a file has %d bytes, and the limit is %d", size, backupFileBytesMax)
	}
	arrived := bytes.NewBuffer((*data)[:0]) // it grows as the bytes come, and not on the line's word
	if _, err = io.CopyN(arrived, answer, size); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if *data = arrived.Bytes(); err == nil && crc32.ChecksumIEEE(*data) != line.File.CRC {
		err = fmt.Errorf("%.256q fails its checksum", line.File.Name)
	}
	return line, err
}
