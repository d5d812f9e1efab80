package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
)

// checked does for a provider what all have in common: it refuses bad arguments and ended
// contexts, names the object in every error, and hides entries that no Put could have made.
type checked struct{ provider }

// provider is the part of a Store that differs from one kind of place to another.
type provider interface {
	// Put replaces what the name holds.
	Put(ctx context.Context, name string, data []byte) error
	// Create fails with ErrExists whatever the name holds.
	Create(ctx context.Context, name string, data []byte) error
	ReadAt(ctx context.Context, name string, dst []byte, offset int64) error
	Stat(ctx context.Context, name string) (Info, error)
	// List visits every entry. foreign says that it serves ListAll.
	List(ctx context.Context, dir string, foreign bool, visit func(Info) error) error
	Delete(ctx context.Context, name string) error
	String() string
	URL() string
	Close() error
}

func (c checked) do(ctx context.Context, verb, name string, refusal error, call func() error) error {
	err := refusal
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		if err = call(); err == nil {
			return nil
		}
	}
	if ended := ctx.Err(); ended != nil && !errors.Is(err, ended) {
		err = fmt.Errorf("%w: %w", ended, err)
	}
	return fmt.Errorf("%s %s/%s: %w", verb, strings.TrimSuffix(c.String(), "/"), name, err)
}

func (c checked) Put(ctx context.Context, name string, data []byte) error {
	return c.do(ctx, "put", name, checkName(name), func() error { return c.provider.Put(ctx, name, data) })
}

func (c checked) Replace(ctx context.Context, name string, data []byte) error {
	return c.do(ctx, "replace", name, checkAnyName(name), func() error { return c.provider.Put(ctx, name, data) })
}

// Create reads back what it finds, since that may be from an earlier attempt whose reply was lost.
func (c checked) Create(ctx context.Context, name string, data []byte) error {
	return c.do(ctx, "create", name, checkName(name), func() error {
		if err := c.provider.Create(ctx, name, data); !errors.Is(err, ErrExists) {
			return err
		}
		found, err := ReadAll(ctx, c, name, int64(len(data)))
		if errors.Is(err, ErrTooLarge) || err == nil && !bytes.Equal(found, data) {
			return ErrExists
		}
		return err
	})
}

func (c checked) ReadAt(ctx context.Context, name string, dst []byte, offset int64) error {
	return c.do(ctx, "read", name, checkAnyName(name), func() error {
		if offset < 0 || offset > math.MaxInt64-int64(len(dst)) {
			return fmt.Errorf("the offset %d is out of range", offset)
		}
		if len(dst) > 0 {
			return c.provider.ReadAt(ctx, name, dst, offset)
		}
		info, err := c.provider.Stat(ctx, name) // HTTP has no empty range
		if err == nil && offset > info.Size {
			return ErrShort
		}
		return err
	})
}

func (c checked) Stat(ctx context.Context, name string) (info Info, err error) {
	err = c.do(ctx, "stat", name, checkAnyName(name), func() (err error) {
		info, err = c.provider.Stat(ctx, name)
		return err
	})
	return info, err
}

func (c checked) List(ctx context.Context, dir string, visit func(Info) error) error {
	return c.list(ctx, dir, checkName, false, visit)
}

func (c checked) ListAll(ctx context.Context, dir string, visit func(Info) error) error {
	return c.list(ctx, dir, checkAnyName, true, visit)
}

func (c checked) list(ctx context.Context, dir string, check func(string) error, foreign bool, visit func(Info) error) error {
	var refusal, stopped error
	if dir != "" {
		refusal = check(dir)
	}
	err := c.do(ctx, "list", dir, refusal, func() error {
		return c.provider.List(ctx, dir, foreign, func(info Info) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if check(info.Name) == nil {
				stopped = visit(info)
			}
			return stopped
		})
	})
	if stopped != nil {
		return stopped
	}
	return err
}

func (c checked) Delete(ctx context.Context, name string) error {
	return c.do(ctx, "delete", name, checkAnyName(name), func() error { return c.provider.Delete(ctx, name) })
}
