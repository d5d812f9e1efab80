package state

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// Table is one of the files in state/ that never change.
type Table struct {
	Bytes int64
	path  string
}

// Tables returns the tables in use now.
func (s *Store) Tables() (tables []Table, err error) {
	s.open.RLock()
	defer s.open.RUnlock()
	if s.closed {
		return nil, errClosed
	}
	levels, err := s.db.SSTables()
	for _, table := range slices.Concat(levels...) {
		tables = append(tables, Table{int64(table.Size), filepath.Join(s.dir, table.BackingSSTNum.String()+tableSuffix)})
	}
	return tables, err
}

// VerifyTable reads a table, unless it is no longer in use. Damage is reported as a read would report it.
func (s *Store) VerifyTable(table Table) error {
	fault := verifyTable(s.options, table.path)
	if fault == nil {
		return nil
	}
	if tables, err := s.Tables(); err != nil || !slices.Contains(tables, table) {
		return err
	}
	s.open.RLock() // once closed, the directory may be another store's
	defer s.open.RUnlock()
	if s.closed {
		return errClosed
	}
	return s.check(fault)
}

// verifyTable keeps damage in state/ from spreading into the checkpoints.
func (s *Store) verifyTable(name string) error {
	return s.check(verifyTable(s.options, name))
}

func verifyTable(options *pebble.Options, name string) error {
	file, err := options.FS.Open(name)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", name, err), readable.Close())
	}
	if err = table.ValidateBlockChecksums(); err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return errors.Join(err, table.Close())
}
