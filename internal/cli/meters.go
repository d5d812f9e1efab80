package cli

import (
	"fmt"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/tier"
)

const eraseLine = "\r\x1b[K"

// progressMeter keeps one line of a terminal up to date.
type progressMeter struct {
	app     *app
	visible bool
	percent int64
}

func (m *progressMeter) show(done, total int64) {
	if percent := done * 100 / max(total, 1); m.visible && percent != m.percent {
		m.percent = percent
		_, _ = fmt.Fprintf(m.app.stderr, "%schecking: %d%% of %s", eraseLine, percent, config.FormatBytes(total))
	}
}

func (m *progressMeter) erase() {
	if m.visible {
		_, _ = fmt.Fprint(m.app.stderr, eraseLine)
	}
}

// transferMeter keeps one line of a terminal up to date. Elsewhere it adds a line now and then.
type transferMeter struct {
	app      *app
	terminal bool
	shown    time.Time
}

const transferLineEvery = 10 * time.Second

func (a *app) newTransferMeter() *transferMeter {
	return &transferMeter{app: a, terminal: isTerminal(a.stderr) && !a.json}
}

func (m *transferMeter) show(p tier.Progress) {
	m.say(fmt.Sprintf("%s: %s of about %s", p.Step, config.FormatBytes(p.Done), config.FormatBytes(p.Total)))
}

func (m *transferMeter) say(text string) {
	if m.terminal {
		_, _ = fmt.Fprint(m.app.stderr, eraseLine+escape(text))
	} else if !m.app.json && time.Since(m.shown) >= transferLineEvery {
		m.shown = time.Now()
		m.app.note("%s", text)
	}
}

func (m *transferMeter) erase() {
	if m.terminal {
		_, _ = fmt.Fprint(m.app.stderr, eraseLine)
	}
}
