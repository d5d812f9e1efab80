package rocketmq

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/varvemq/varve/internal/fastjson"
)

const configBytesMax = 256 << 20

var errEmpty = errors.New("it is empty")

// readJSON reads a file in config/. A broker replaces one in several steps, and keeps the last as a .bak, so that
// is taken if need be. With neither, the value is zero.
func readJSON[T any](s *Store, name string) (value T, err error) {
	path := s.path("config", name)
	if err = decodeFile(path, &value); err == nil {
		return value, nil
	} else if errors.Is(err, fs.ErrPermission) {
		return value, err
	}
	var older, zero T
	switch absent, bakErr := isAbsent(err), decodeFile(path+".bak", &older); {
	case bakErr == nil:
		s.warn("%s was read from its .bak, which may be older, because %v", path, err)
		return older, nil
	case !absent:
		return zero, fmt.Errorf("%s: %w", path, err)
	case !isAbsent(bakErr):
		return zero, fmt.Errorf("%s.bak: %w", path, bakErr)
	}
	return zero, nil
}

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errEmpty) }

func decodeFile(path string, into any) error {
	if info, err := os.Stat(path); err != nil {
		return err
	} else if info.Size() > configBytesMax || !info.Mode().IsRegular() {
		return fmt.Errorf("it is not a file of at most %d MiB", configBytesMax>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return decodeJSON(data, into)
}

func decodeJSON(data []byte, into any) error {
	if data = bytes.TrimPrefix(data, []byte("\uFEFF")); len(bytes.TrimSpace(data)) == 0 {
		return errEmpty
	}
	data = fastjson.QuoteKeys(data)
	err := json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not JSON in UTF-8: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	return err
}
