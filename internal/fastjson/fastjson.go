// Package fastjson mends what RocketMQ's JSON library writes.
package fastjson

import "bytes"

// QuoteKeys makes JSON of what fastjson writes, which leaves the keys of a map of integers bare.
func QuoteKeys(data []byte) []byte {
	quoted := make([]byte, 0, len(data)+len(data)/8)
	for len(data) > 0 {
		size := 1
		switch c := data[0]; {
		case c == '"':
			for ; size < len(data) && data[size] != '"'; size++ {
				if data[size] == '\\' {
					size++
				}
			}
			size = min(size+1, len(data))
		case c == '-' || c >= '0' && c <= '9':
			rest := bytes.TrimLeft(data[1:], "0123456789")
			if size = len(data) - len(rest); bytes.HasPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(":")) {
				quoted, data = append(append(append(quoted, '"'), data[:size]...), '"'), rest
				continue
			}
		}
		quoted, data = append(quoted, data[:size]...), data[size:]
	}
	return quoted
}
