package admin

import (
	"bufio"
	"bytes"
	"hash/crc32"
	"testing"
)

func FuzzBackupStream(f *testing.F) {
	f.Add([]byte(`{"file":{"name":"a","size":1,"crc":3904355907}}` + "\na" + `{"done":{}}` + "\n"))
	f.Add([]byte(`{"file":{"name":"a","size":1073741824}}` + "\na"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var data []byte
		for in := bufio.NewReader(bytes.NewReader(stream)); ; {
			line, err := readBackupLine(in, &data)
			if cap(data) > 2*len(stream)+4<<20 {
				t.Fatalf("it takes %d bytes on the word of a line", cap(data))
			} else if err != nil {
				return
			} else if file := line.File; file != nil && (int64(len(data)) != file.Size || crc32.ChecksumIEEE(data) != file.CRC) {
				t.Fatalf("%+v has the bytes %q", file, data)
			}
		}
	})
}
