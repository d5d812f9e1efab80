// Package memory finds how much memory the process may use, and fits budgets to it.
package memory

import (
	"math"
	"os"
	"runtime/debug"
)

const (
	// Under a limit below roomy, budgets shrink in proportion, but no further than they do at cramped.
	roomy   = 2 << 30
	cramped = 256 << 20

	variable = "GOMEMLIMIT"
)

// Limit is the bytes that Go's own memory should keep within, or 0 if there is no limit.
type Limit int64

// Fit returns what the limit leaves of a budget, in whatever unit that has.
func (l Limit) Fit(usual int) int {
	if l == 0 || l >= roomy {
		return usual
	}
	return int(int64(usual) * int64(max(l, cramped)) / roomy)
}

// Cramped reports whether the limit is below what the smallest budgets are meant for.
func (l Limit) Cramped() bool { return l != 0 && l < cramped }

// Found is a limit, and where it comes from.
type Found struct {
	Limit  Limit
	Source string // GOMEMLIMIT, or the file of a cgroup
	Bytes  int64  // what the source says
}

// Adopt returns the process's limit, and has the collector keep to it. GOMEMLIMIT wins over any cgroup, even if it is off.
func Adopt() Found {
	if os.Getenv(variable) != "" {
		if bytes := debug.SetMemoryLimit(-1); bytes < math.MaxInt64 {
			return Found{Limit(max(bytes, 1)), variable, bytes}
		}
		return Found{}
	}
	found := ofCgroups(os.DirFS("/"))
	if found.Limit > 0 {
		debug.SetMemoryLimit(int64(found.Limit))
	}
	return found
}
