package wire

import "github.com/varvemq/varve/internal/auth"

// Preview has look see runs of frames that have arrived together, on the read loop, before the handler gets each of
// them. Not every frame is in a run. Call it before the first is read.
func (c *Conn) Preview(look func(run []Frame)) { c.preview = look }

// handleFrames handles the frame that begins with p, and those that make a run with it.
func (c *Conn) handleFrames(p prefix) error {
	in := &c.in
	if c.preview == nil || !in.borrowed() || len(in.unread()) < 2*p.frameBytes() {
		if err := c.take(p, p.frameBytes()); err != nil {
			return err
		}
		return c.dispatch(&in.frame)
	}
	run, garbled := in.takeRun(c.server.limits.BodyBytes)
	c.preview(run)
	for i := range run {
		if err := c.dispatch(&run[i]); err != nil {
			return err
		}
	}
	return garbled
}

// takeRun decodes the whole frames that are next. It leaves one with a doubtful prefix for the read loop to judge.
// A header cannot be decoded twice, so a garbled one is reported here, with the sound frames before it.
func (in *input) takeRun(bodyBytesMax int) (run []Frame, garbled error) {
	if in.run == nil {
		in.run = make([]Frame, auth.RunMax)
	}
	for i := range in.run {
		unread := in.unread()
		if len(unread) < prefixBytes {
			return in.run[:i], nil
		}
		p, err := parsePrefix(unread)
		size := p.frameBytes()
		if taken := err == nil && size <= len(unread) && p.headerBytes <= HeaderBytesMax && p.bodyBytes <= bodyBytesMax; !taken {
			return in.run[:i], nil
		}
		in.start += size
		if err := in.run[i].decode(p, unread[:size:size]); err != nil {
			return in.run[:i], err
		}
	}
	return in.run, nil
}
