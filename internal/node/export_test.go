package node

import "context"

// HandOverAtADoor begins a hand-over as a node with ports does, and returns whether clients are kept waiting for it.
func (m *Member) HandOverAtADoor(ctx context.Context, o Options, ended chan<- error) (paused func() bool) {
	r := &running{options: &o, member: m}
	r.door = newDoor(r, nil)
	go func() { ended <- r.handOver(ctx, "") }()
	return func() (paused bool) {
		r.door.steer(func() { paused = r.door.pauses > 0 })
		return paused
	}
}
