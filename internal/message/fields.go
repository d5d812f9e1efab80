package message

import (
	"encoding/binary"
	"net/netip"
)

// fieldReader reads big-endian fields and remembers a short read, so that decoders check once.
type fieldReader struct {
	rest  []byte
	short bool
}

var zeros [16]byte

func (r *fieldReader) bytes(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.short, r.rest = true, nil
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *fieldReader) fixed(n int) []byte {
	if field := r.bytes(n); field != nil {
		return field
	}
	return zeros[:n]
}

func (r *fieldReader) uint8() uint8   { return r.fixed(1)[0] }
func (r *fieldReader) uint16() uint16 { return binary.BigEndian.Uint16(r.fixed(2)) }
func (r *fieldReader) uint32() uint32 { return binary.BigEndian.Uint32(r.fixed(4)) }
func (r *fieldReader) uint64() uint64 { return binary.BigEndian.Uint64(r.fixed(8)) }

func (r *fieldReader) host(ipv6 bool) netip.AddrPort {
	if ipv6 {
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(r.fixed(16))), uint16(r.uint32()))
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(r.fixed(4))), uint16(r.uint32()))
}
