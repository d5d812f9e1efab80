package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/replica"
)

const (
	contactsFile    = "contacts"
	contactsVersion = 1
)

// contacts has the members that replicaPeers lacks, as it does in a group that has grown. The log has the
// same, but a node needs its peers most when its log cannot be opened, or is being replaced.
type contacts struct {
	Version int           `json:"version"`
	Self    config.Peer   `json:"self"`
	Others  []config.Peer `json:"others"`
}

// readContacts takes a damaged file for none: the log will make it again.
func readContacts(o Options) (c contacts, err error) {
	name := filepath.Join(o.Config.RootDir, contactsFile)
	data, err := disk.ReadSlotFile(o.FS, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrCorrupt) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	if err = json.Unmarshal(data, &c); c.Version != contactsVersion {
		return c, fmt.Errorf("%w: %s has version %d, and this release reads %d", disk.ErrVersion, name, c.Version, contactsVersion)
	}
	return c, err
}

func (m *Member) knownContacts() contacts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.contacts
}

// keepContacts stores the names and addresses that the settings lack, if they have changed.
func (m *Member) keepContacts(members replica.Membership) error {
	o, node := m.options, m.Identity().Node
	next := contacts{Version: contactsVersion}
	for _, member := range members.Members {
		if p := (config.Peer{Name: member.Name, Address: member.Address}); member.ID == node {
			next.Self = p
		} else if !slices.ContainsFunc(o.Config.Peers, func(listed config.Peer) bool { return listed.Name == p.Name }) {
			next.Others = append(next.Others, p)
		}
	}
	known := m.knownContacts()
	if next.Self.Name == "" || (len(o.Config.Peers) > 0 || next.Self == known.Self) && slices.Equal(next.Others, known.Others) {
		return nil
	}
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	file, err := disk.CreateSlotFile(o.FS, filepath.Join(o.Config.RootDir, contactsFile), data)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.contacts = next
	return file.Close()
}
