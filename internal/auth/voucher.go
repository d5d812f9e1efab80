package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
)

// HeaderVoucher is a node's word, to another group, for where a gRPC call that it passes on has come from.
const HeaderVoucher = "varve-voucher-bin"

// Vouch returns the voucher for a client's call, or "" if this node has nobody to sign as.
func (g *Gate) Vouch(client netip.Addr, authorization string) string {
	node := g.Outgoing()
	if node.Name == "" {
		return ""
	}
	return voucherOf(node, client.Unmap().WithZone(""), authorization)
}

// voucherOf uses another hash than clients do, so that a voucher cannot serve as the super user's signature.
func voucherOf(node Credentials, client netip.Addr, authorization string) string {
	mac := hmac.New(sha256.New, []byte(node.Password))
	mac.Write([]byte(client.String() + " " + authorization))
	return fmt.Sprintf("%s %x %s", client, mac.Sum(nil), node.Name)
}

// Vouched returns the client's address in a voucher, if one of this group's super users has made it.
func (g *Gate) Vouched(voucher, authorization string, passer netip.Addr) (netip.Addr, error) {
	address, rest, _ := strings.Cut(voucher, " ")
	_, name, _ := strings.Cut(rest, " ")
	name = name[:min(len(name), nameBytesMax+1)]
	client, malformed := netip.ParseAddr(address)
	s, node := g.NewSession(passer), Credentials{Name: name}
	u := s.claim([]byte(name)).user
	if u != nil {
		node.Password = u.Password
	}
	right := hmac.Equal([]byte(voucher), []byte(voucherOf(node, client, authorization)))
	if _, err := s.verdict([]byte(name), right && malformed == nil && u != nil && u.Super); err != nil {
		return netip.Addr{}, fmt.Errorf("the node that passed this on must sign as a super user (innerClientAuthenticationCredentials): %w", err)
	}
	return client, nil
}
