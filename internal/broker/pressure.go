package broker

import (
	"fmt"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
)

const (
	// A hot log is sealed early only once it is a worthSealingShare-th of the room that is left, and worthSealingBytes
	// at least. So a disk that something else has filled is not met with one small seal after another.
	worthSealingShare = 4
	worthSealingBytes = 1 << 20
	// coldSlackBytes are left by a cold write even where there is no reserve.
	coldSlackBytes = 1 << 20
)

// presses reports whether history should move on early. A segment is written out before it goes, so that must
// begin while there is room for one, and for what arrives meanwhile.
func (s *Space) presses(space disk.Space) bool {
	percent := int64(s.config.Load().DiskPressurePercent)
	return percent > 0 && space.Used*100 >= (space.Used+space.Free)*percent ||
		space.Free-s.reserve(space) <= max(2*s.config.Load().SegmentBytes, s.config.Load().DiskReserveBytes)
}

// LogPressed reports whether this node needs a hot log of some size to be sealed early: because all the disks that
// the log can go on in are pressed, or the root's, whose index shrinks too.
func (s *Space) LogPressed(hotBytes func() int64) bool {
	var logRoom, rootRoom int64
	logPressed, rootPressed := true, false
	for i, p := range s.Paths() {
		if role := s.volumes[i].Role; role&RoleLog != 0 {
			logPressed, logRoom = logPressed && p.Pressed, logRoom+max(p.room, 0)
		} else if role&RoleRoot != 0 {
			// A root that is pressed by its own cold layer would only be filled further.
			rootPressed, rootRoom = p.Pressed && role&RoleCold == 0, p.room
		}
	}
	worth := func(room int64) bool { return hotBytes() >= max(worthSealingBytes, room/worthSealingShare) }
	return logPressed && worth(logRoom) || rootPressed && worth(rootRoom)
}

// PressForReplicas says whether another replica's log is pressed. Only the leader can log a boundary for it.
func (s *Space) PressForReplicas(pressed bool) { s.remotePressed.Store(pressed) }

// SealsEarly is LogPressed for the whole group.
func (s *Space) SealsEarly(hotBytes func() int64) bool {
	return s.LogPressed(hotBytes) || s.remotePressed.Load() && hotBytes() >= worthSealingBytes
}

// ColdPressed reports whether the cold layer should keep nothing that the tier has.
func (s *Space) ColdPressed() bool { return s.Paths()[s.coldVolume()].Pressed }

// ColdRoom measures how much may be written to the cold layer: all but the second half of the reserve.
func (s *Space) ColdRoom() (dir string, bytes int64) {
	volume := s.volumes[s.coldVolume()]
	space, err := volume.measure()
	if err != nil || volume.Exhausted() {
		return volume.Dir, 0
	}
	return volume.Dir, max(0, space.Free-max(s.reserve(space)/2, coldSlackBytes))
}

func (s *Space) coldVolume() (i int) {
	for s.volumes[i].Role&RoleCold == 0 {
		i++
	}
	return i
}

// DescribeBacklog words what waits for the tier, and the way out, for a Hold. failure may be nil.
func DescribeBacklog(messages, bytes int64, age time.Duration, failure error) string {
	text := fmt.Sprintf("the tier's upload backlog is %d messages (about %s), the oldest %v old", messages, config.FormatBytes(bytes), age.Round(time.Second))
	if failure != nil {
		text += fmt.Sprintf(", and the last upload failed: %.300s", failure)
	}
	return text + " (none expires before it is uploaded, unless its topic has the attribute " + attributeTier + "=false)"
}
