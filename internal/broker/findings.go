package broker

import (
	"slices"
)

// findingsMax bounds what Status remembers.
const findingsMax = 100

// Note records a fault for Status, and logs it the first time.
func (b *Broker) Note(finding string) {
	b.findingsMu.Lock()
	defer b.findingsMu.Unlock()
	if !slices.Contains(b.findings, finding) {
		b.logger.Warn(finding)
		b.findings = append(b.findings[max(0, len(b.findings)+1-findingsMax):], finding)
	}
}

// Retract takes findings that no longer hold out of Status.
func (b *Broker) Retract(settled func(finding string) bool) {
	b.findingsMu.Lock()
	defer b.findingsMu.Unlock()
	b.findings = slices.DeleteFunc(slices.Clone(b.findings), settled)
}
