package message

import (
	"bytes"
	"net/netip"
	"testing"
)

func TestSkimAgreesWithDecodeOnEveryCutAndChangedByte(t *testing.T) {
	check := func(src []byte) {
		t.Helper()
		var m Message
		rest, err := m.Decode(src)
		size, offset, time := Skim(src)
		if err != nil && size != 0 || err == nil && (size != len(src)-len(rest) || offset != m.Offset || time != m.StoreTime) {
			t.Fatalf("%x: Skim gives %d, %d, %d; Decode gives %+v, %v", src, size, offset, time, m, err)
		}
	}
	hosts := []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("[2001:db8::1]:2")}
	for layout := range 8 {
		m := Message{
			Topic: bytes.Repeat([]byte("t"), 1+layout/4*shortTopicMax), BornHost: hosts[layout&1], StoreHost: hosts[layout>>1&1],
			Offset: 7, StoreTime: 1 << 40, Body: []byte("body"), Properties: Properties("a\x01b\x02"),
		}
		two := m.Append(m.Append(nil))
		for at := range len(two)/2 + 1 {
			check(two[:at])
			for value := range 256 {
				changed := bytes.Clone(two)
				changed[at] = byte(value)
				check(changed)
			}
		}
	}
}
