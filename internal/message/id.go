package message

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
)

// AppendID adds the offset message id: the store host and the address, in upper-case hex.
func AppendID(dst []byte, storeHost netip.AddrPort, address Address) []byte {
	var raw [28]byte
	return AppendHex(dst, binary.BigEndian.AppendUint64(appendHost(raw[:0], storeHost), uint64(address)))
}

// ParseID returns the address inside an offset message id.
func ParseID(id string) (Address, error) {
	raw, err := hex.DecodeString(id)
	if err != nil || (len(raw) != 16 && len(raw) != 28) {
		return 0, fmt.Errorf("%q is not a message id: want 32 or 56 hex digits", id)
	}
	return Address(binary.BigEndian.Uint64(raw[len(raw)-8:])), nil
}

// AppendHex adds raw in upper-case hex, as clients write ids.
func AppendHex(dst, raw []byte) []byte {
	const digits = "0123456789ABCDEF"
	dst = slices.Grow(dst, 2*len(raw))
	text := dst[len(dst):][:2*len(raw)]
	for i, b := range raw {
		text[2*i+1], text[2*i] = digits[b&0xF], digits[b>>4]
	}
	return dst[:len(dst)+len(text)]
}
