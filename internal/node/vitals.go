package node

import "github.com/varvemq/varve/internal/admin"

// Vitals implements admin.Node.
func (c *adminNode) Vitals() admin.Vitals {
	s := c.member.survey()
	sealed := s.self.Health.Sealed
	v := admin.Vitals{
		Term: s.self.Replica.Term, Diverged: s.self.Conflict != "" || s.self.Health.Mismatch != "",
		DamagedObjects: len(sealed.Damage), RepairedObjects: sealed.Repaired, MissingMessages: sealed.Missing,
	}
	v.CertificateExpires, v.CertificateTrouble = c.certs.Status()
	for _, m := range s.roster() {
		member := s.describe(m)
		if v.Members = append(v.Members, member); m.Name == s.self.Name {
			v.Self = member
		}
	}
	return v
}
