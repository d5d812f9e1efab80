package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
)

const sendsRefused = "sends are refused until space is freed: "

// Role is what a directory is for. One directory may have several.
type Role uint8

// The roles.
const (
	RoleLog Role = 1 << iota
	RoleReadOnlyLog
	RoleRoot
	RoleCold
)

func (r Role) names() (names []string) {
	for i, name := range []string{"log", "read-only log", "root", "cold"} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// Volume is a directory whose disk is watched.
type Volume struct {
	*disk.Volume
	Dir  string
	Role Role
}

// measure takes the disk that would hold a directory that is made only when needed.
func (v Volume) measure() (disk.Space, error) {
	for dir := v.Dir; ; dir = filepath.Dir(dir) {
		space, err := v.Space(dir)
		if v.Role != RoleCold || !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return space, err
		}
	}
}

// PathSpace is the last measurement of a watched directory's disk.
type PathSpace struct {
	Dir   string   `json:"dir"`
	Roles []string `json:"roles"`
	Used  int64    `json:"used"`
	Free  int64    `json:"free"`
	// Pressed says that space is short enough for history to be moved on early.
	Pressed bool `json:"pressed,omitempty"`
	// Refusal says why it has no room for sends. They go on if it holds only the log, and another such has room.
	Refusal string `json:"refusal,omitempty"`

	room     int64 // above the reserve
	critical bool  // half of the reserve is gone
}

// Space refuses sends while a disk is down to its reserve, which is left for positions, expiry and checkpoints.
type Space struct {
	config  atomic.Pointer[config.Config] // those in force
	volumes []Volume
	logger  *slog.Logger
	warned  bool // of a ballast that cannot be kept

	paths         atomic.Pointer[[]PathSpace] // one for each volume
	refusal       atomic.Pointer[Error]
	remote        atomic.Pointer[Error]
	backlog       atomic.Pointer[string]
	remotePressed atomic.Bool
}

// NewSpace watches the volumes. Call Measure before use.
func NewSpace(c config.Config, logger *slog.Logger, volumes ...Volume) *Space {
	s := &Space{volumes: volumes, logger: logger}
	s.config.Store(&c)
	s.paths.Store(new(make([]PathSpace, len(volumes))))
	s.backlog.Store(new(""))
	return s
}

// Measure reads the disks, and starts or ends the refusal of sends. backlog is asked, during a refusal, what keeps
// space from being freed. Measure is for one goroutine at a time.
func (s *Space) Measure(backlog func() string) {
	paths := make([]PathSpace, len(s.volumes))
	for i, volume := range s.volumes {
		paths[i] = s.measure(volume)
	}
	var refusal *Error
	var causes []string
	for _, i := range s.blocking(func(i int) bool { return paths[i].Refusal != "" }) {
		causes = append(causes, paths[i].Refusal)
		refusal = &Error{Unavailable, sendsRefused + strings.Join(causes, "; ")}
	}
	if refusal != nil || s.remote.Load() != nil {
		s.backlog.Store(new(backlog()))
	} else {
		s.backlog.Store(new(""))
	}
	for i, was := range *s.paths.Swap(&paths) {
		if refusal == nil && was.Refusal == "" && paths[i].Refusal != "" {
			s.logger.Warn("the commit log passes over a directory: " + paths[i].Refusal)
		}
	}
	if previous := s.refusal.Swap(refusal); previous == nil && refusal != nil {
		s.logger.Warn(refusal.Text + *s.backlog.Load())
	} else if previous != nil && refusal == nil {
		s.logger.Info("there is disk space again: sends are accepted")
	}
}

func (s *Space) measure(volume Volume) PathSpace {
	if volume.Role != RoleCold { // whose writes give way to all others, and so need no ballast
		if err := volume.Refill(); err != nil && !s.warned {
			s.warned = true
			s.logger.Warn("no space can be held back for when the disk fills", "dir", volume.Dir, "error", err)
		}
	}
	space, err := volume.measure()
	p := PathSpace{Dir: volume.Dir, Roles: volume.Role.names(), Used: space.Used, Free: space.Free}
	if volume.Role == RoleReadOnlyLog {
		return p
	}
	cause := s.judge(space)
	if err != nil {
		cause = fmt.Sprintf("cannot be measured: %v", err)
	} else if cause == "" && volume.Exhausted() {
		cause = fmt.Sprintf("is full or over a quota: it reports %s free, but has no room for the ballast file", config.FormatBytes(space.Free))
	}
	if p.room = max(space.Free-s.reserve(space), 1); cause != "" {
		p.room, p.Refusal = min(space.Free-s.reserve(space), 0), fmt.Sprintf("the disk of %s %s", volume.Dir, cause)
	}
	p.critical = err == nil && 2*space.Free <= s.reserve(space)
	p.Pressed = err == nil && (cause != "" || s.presses(space))
	return p
}

// blocking returns the volumes that are short and that nothing makes up for: one directory of the log is enough.
func (s *Space) blocking(short func(volume int) bool) (volumes []int) {
	logIsServed := false
	for i, v := range s.volumes {
		logIsServed = logIsServed || v.Role&RoleLog != 0 && !short(i)
	}
	for i, v := range s.volumes {
		if needed := v.Role&(RoleRoot|RoleCold) != 0 || v.Role&RoleLog != 0 && !logIsServed; needed && short(i) {
			volumes = append(volumes, i)
		}
	}
	return volumes
}

func (s *Space) reserve(space disk.Space) (bytes int64) {
	if percent := int64(s.config.Load().DiskUsedMaxPercent); percent > 0 {
		bytes = (space.Used + space.Free) / 100 * (100 - percent)
	}
	return max(bytes, s.config.Load().DiskReserveBytes)
}

// Critical returns why no message may be copied, or nil. Releases, commits and retries let old segments go, so they
// outlast sends, but may use only the first half of the reserve.
func (s *Space) Critical() error {
	paths := *s.paths.Load()
	if len(s.blocking(func(i int) bool { // no copy goes to a disk that holds only the cold layer
		return s.volumes[i].Role != RoleCold && (paths[i].critical || s.volumes[i].Exhausted())
	})) > 0 {
		return s.LocalRefusal()
	}
	return nil
}

func (s *Space) judge(space disk.Space) (cause string) {
	total := space.Used + space.Free
	switch reserve, percent := s.config.Load().DiskReserveBytes, int64(s.config.Load().DiskUsedMaxPercent); {
	case reserve > 0 && space.Free <= reserve:
		return fmt.Sprintf("has %s free of %s, and diskReserveBytes keeps %s", config.FormatBytes(space.Free), config.FormatBytes(total), config.FormatBytes(reserve))
	case percent > 0 && total > 0 && space.Used*100 >= total*percent:
		return fmt.Sprintf("is %.1f%% full, with %s free of %s, and diskSpaceWarningLevelRatio is %d (diskReserveBytes sets the reserve in bytes instead)",
			100*float64(space.Used)/float64(total), config.FormatBytes(space.Free), config.FormatBytes(total), percent)
	}
	return ""
}

// RefuseForReplicas refuses sends because too few replicas have room for them. An empty cause ends that.
func (s *Space) RefuseForReplicas(cause string) {
	if cause == "" {
		s.remote.Store(nil)
	} else {
		s.remote.Store(&Error{Unavailable, cause})
	}
}

// Refusal returns why sends are refused, or nil.
func (s *Space) Refusal() error {
	refusal := s.localRefusal()
	if refusal == nil {
		if refusal = s.remote.Load(); refusal == nil {
			return nil
		}
	}
	return &Error{Unavailable, refusal.Text + *s.backlog.Load()}
}

// LocalRefusal is Refusal for this node's own disks.
func (s *Space) LocalRefusal() error {
	if refusal := s.localRefusal(); refusal != nil {
		return refusal
	}
	return nil
}

func (s *Space) localRefusal() *Error {
	if refusal := s.refusal.Load(); refusal != nil {
		return refusal
	}
	paths := *s.paths.Load()
	for _, i := range s.blocking(func(i int) bool { return paths[i].Refusal != "" || s.volumes[i].Exhausted() }) {
		if volume := s.volumes[i]; volume.Exhausted() { // since the last measurement
			return &Error{Unavailable, sendsRefused + "the disk of " + volume.Dir +
				" is full: a write found 0 bytes free, so the reserve (diskReserveBytes, diskSpaceWarningLevelRatio) is gone"}
		}
	}
	return nil
}

// Room returns the bytes that a directory of the log had left above the reserve. It is not positive if it had none.
func (s *Space) Room(dir string) int64 {
	i := slices.IndexFunc(s.volumes, func(v Volume) bool { return v.Dir == dir })
	if i < 0 || s.volumes[i].Exhausted() {
		return math.MinInt64
	}
	return (*s.paths.Load())[i].room
}

// RoomNow is Room for a disk that no Space watches.
func RoomNow(c config.Config, fsys disk.FS, dir string) int64 {
	space, err := fsys.Space(dir)
	if err != nil {
		return math.MinInt64
	}
	return space.Free - NewSpace(c, nil).reserve(space)
}

// Paths returns the last measurement of each watched directory, the log's first. The caller must not change it.
func (s *Space) Paths() []PathSpace { return *s.paths.Load() }

// Paths is Space.Paths.
func (b *Broker) Paths() []PathSpace { return b.space.Paths() }

// Room returns the bytes that are free above the reserve.
func (p PathSpace) Room() int64 { return p.room }
