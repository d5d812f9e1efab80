// Package message encodes and decodes the stored form of a message, which is RocketMQ's wire layout,
// so that a pull can hand stored bytes to a client unchanged.
package message

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
)

// All integers are big-endian. A host is 4 or 16 address bytes and a 4-byte port.
//
//	size:4 magic:4 bodyCRC:4 queue:4 flag:4 offset:8 address:8 sysFlag:4
//	bornTime:8 bornHost storeTime:8 storeHost reconsumes:4 preparedAddress:8
//	bodyLen:4 body  topicLen:1|2 topic  propertiesLen:2 properties
const (
	magicShortTopic = 0xDAA320A7
	magicLongTopic  = 0xDAA320AB
	shortTopicMax   = 127
	fixedBytes      = 91 // with IPv4 hosts and a short topic
	ipv6ExtraBytes  = 12

	// PropertiesBytesMax is what the layout's signed 16-bit length can hold.
	PropertiesBytesMax = 32767
)

// Bits of Message.SysFlag.
const (
	FlagCompressed  = 0x01
	FlagTransaction = 0x0C // a mask, over these two and their sum, which is a rollback
	FlagHalf        = 0x04
	FlagCommitted   = 0x08
	flagBornIPv6    = 0x10
	flagStoreIPv6   = 0x20
	FlagInnerBatch  = 0xC0
	FlagCodec       = 0x700
)

// ErrMalformed marks bytes that are not a message or a batch.
var ErrMalformed = errors.New("malformed message")

// Address names a message for as long as it is retained. Clients know it as the commit log offset.
type Address int64

// Message is one stored message. Its byte slices alias the buffer that it was decoded from.
type Message struct {
	Topic      []byte
	Queue      int32
	Offset     int64
	Address    Address
	Flag       int32
	SysFlag    int32
	BornTime   int64 // epoch milliseconds, by the producer's clock
	BornHost   netip.AddrPort
	StoreTime  int64 // epoch milliseconds
	StoreHost  netip.AddrPort
	Reconsumes int32
	Prepared   Address // the parked message that this one was released from
	BodyCRC    uint32  // see BodyCRC
	Body       []byte
	Properties Properties
}

// BodyCRC returns the checksum that the layout carries for clients.
func BodyCRC(body []byte) uint32 { return crc32.ChecksumIEEE(body) & 0x7FFFFFFF }

// Size returns the number of bytes that Append adds.
func (m *Message) Size() int {
	size := fixedBytes + len(m.Body) + len(m.Topic) + len(m.Properties)
	if len(m.Topic) > shortTopicMax {
		size++
	}
	if isIPv6(m.BornHost) {
		size += ipv6ExtraBytes
	}
	if isIPv6(m.StoreHost) {
		size += ipv6ExtraBytes
	}
	return size
}

// Append encodes m onto dst. The caller has checked the lengths of the topic and the properties.
func (m *Message) Append(dst []byte) []byte {
	be := binary.BigEndian
	magic := uint32(magicShortTopic)
	if len(m.Topic) > shortTopicMax {
		magic = magicLongTopic
	}
	sysFlag := m.SysFlag &^ (flagBornIPv6 | flagStoreIPv6)
	if isIPv6(m.BornHost) {
		sysFlag |= flagBornIPv6
	}
	if isIPv6(m.StoreHost) {
		sysFlag |= flagStoreIPv6
	}
	dst = be.AppendUint32(dst, uint32(m.Size()))
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, m.BodyCRC)
	dst = be.AppendUint32(dst, uint32(m.Queue))
	dst = be.AppendUint32(dst, uint32(m.Flag))
	dst = be.AppendUint64(dst, uint64(m.Offset))
	dst = be.AppendUint64(dst, uint64(m.Address))
	dst = be.AppendUint32(dst, uint32(sysFlag))
	dst = be.AppendUint64(dst, uint64(m.BornTime))
	dst = appendHost(dst, m.BornHost)
	dst = be.AppendUint64(dst, uint64(m.StoreTime))
	dst = appendHost(dst, m.StoreHost)
	dst = be.AppendUint32(dst, uint32(m.Reconsumes))
	dst = be.AppendUint64(dst, uint64(m.Prepared))
	dst = be.AppendUint32(dst, uint32(len(m.Body)))
	dst = append(dst, m.Body...)
	if magic == magicLongTopic {
		dst = append(dst, byte(len(m.Topic)>>8))
	}
	dst = append(dst, byte(len(m.Topic)))
	dst = append(dst, m.Topic...)
	dst = be.AppendUint16(dst, uint16(len(m.Properties)))
	return append(dst, m.Properties...)
}

// Decode reads the message at the start of src into m and returns what follows it.
func (m *Message) Decode(src []byte) (rest []byte, err error) {
	if len(src) < fixedBytes {
		return nil, fmt.Errorf("%w: it is cut short at %d bytes", ErrMalformed, len(src))
	}
	be, r := binary.BigEndian, fieldReader{rest: src[48:]}
	size, magic := be.Uint32(src), be.Uint32(src[4:])
	m.BodyCRC, m.Queue, m.Flag = be.Uint32(src[8:]), int32(be.Uint32(src[12:])), int32(be.Uint32(src[16:]))
	m.Offset, m.Address, m.SysFlag = int64(be.Uint64(src[20:])), Address(be.Uint64(src[28:])), int32(be.Uint32(src[36:]))
	m.BornTime, m.BornHost = int64(be.Uint64(src[40:])), r.host(m.SysFlag&flagBornIPv6 != 0)
	m.StoreTime, m.StoreHost = int64(r.uint64()), r.host(m.SysFlag&flagStoreIPv6 != 0)
	m.Reconsumes, m.Prepared = int32(r.uint32()), Address(r.uint64())
	m.Body = r.bytes(int(r.uint32()))
	if magic == magicLongTopic {
		m.Topic = r.bytes(int(r.uint16()))
	} else {
		m.Topic = r.bytes(int(r.uint8()))
	}
	m.Properties = r.bytes(int(r.uint16()))
	switch used := len(src) - len(r.rest); {
	case r.short:
		return nil, fmt.Errorf("%w: it is cut short at %d bytes", ErrMalformed, len(src))
	case magic != magicShortTopic && magic != magicLongTopic:
		return nil, fmt.Errorf("%w: unknown magic %#x", ErrMalformed, magic)
	case used != int(size):
		return nil, fmt.Errorf("%w: it declares %d bytes but its fields take %d", ErrMalformed, size, used)
	}
	return r.rest, nil
}

// Skim returns the size, offset and store time of the first message in src. The size is 0 exactly when Decode would fail.
func Skim(src []byte) (size int, offset, storeTime int64) {
	if len(src) < fixedBytes {
		return 0, 0, 0
	}
	be := binary.BigEndian
	declared, magic, sysFlag := int64(be.Uint32(src)), be.Uint32(src[4:]), be.Uint32(src[36:])
	timeAt, bodyAt := int64(56), int64(88)
	if sysFlag&flagBornIPv6 != 0 {
		timeAt, bodyAt = timeAt+ipv6ExtraBytes, bodyAt+ipv6ExtraBytes
	}
	if sysFlag&flagStoreIPv6 != 0 {
		bodyAt += ipv6ExtraBytes
	}
	if declared > int64(len(src)) || bodyAt > declared || magic != magicShortTopic && magic != magicLongTopic {
		return 0, 0, 0
	}
	at := bodyAt + int64(be.Uint32(src[bodyAt-4:]))
	switch {
	case at+2 > declared:
		return 0, 0, 0
	case magic == magicLongTopic:
		at += 2 + int64(be.Uint16(src[at:]))
	default:
		at += 1 + int64(src[at])
	}
	if at+2 > declared || at+2+int64(be.Uint16(src[at:])) != declared {
		return 0, 0, 0
	}
	return int(declared), int64(be.Uint64(src[20:])), int64(be.Uint64(src[timeAt:]))
}

// Locate returns the queue and offset in an encoded message, without decoding the rest.
func Locate(encoded []byte) (queue int32, offset int64) {
	if len(encoded) < fixedBytes {
		return -1, -1
	}
	return int32(binary.BigEndian.Uint32(encoded[12:])), int64(binary.BigEndian.Uint64(encoded[20:]))
}

func isIPv6(host netip.AddrPort) bool { return host.Addr().Unmap().Is6() }

func appendHost(dst []byte, host netip.AddrPort) []byte {
	ip := host.Addr().As16() // an IPv4 address is in the last four bytes; an unset one is zero
	if isIPv6(host) {
		dst = append(dst, ip[:]...)
	} else {
		dst = append(dst, ip[12:]...)
	}
	return binary.BigEndian.AppendUint32(dst, uint32(host.Port()))
}
