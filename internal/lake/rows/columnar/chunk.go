package columnar

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/varvemq/varve/internal/quickzstd"
)

func (c *Column) endPage() {
	if c.count == 0 {
		return
	} else if c.placing && c.chunk.placedPages == 0 && len(c.values) < placesMin {
		c.stopPlacing()
	}
	s, page, encoding := c.encoder.scratch, c.values, format.Plain
	if c.defined > 0 || c.placing {
		s.page = c.appendDefinitions(c.appendLevels(s.page[:0], c.repetitions, c.repeated))
		if c.placing {
			s.page, encoding = appendPlaces(s.page, c.values), oldDictionary
			c.chunk.placedPages++
		} else {
			s.page = append(s.page, c.values...)
		}
		page = s.page
	}
	s.header = format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(c.count), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: c.chunk.nulls - c.chunk.pagedNulls},
	})}
	header, packed := c.pack(page)
	c.pages = append(append(c.pages, header...), packed...)
	c.chunk.pages++
	c.chunk.values += int64(c.count)
	c.chunk.pagedNulls = c.chunk.nulls
	c.repetitions, c.definitions, c.values = c.repetitions[:0], c.definitions[:0], c.values[:0]
	c.count, c.booleans = 0, 0
}

// pack compresses a page, and completes and encodes the scratch's header for it.
func (c *Column) pack(page []byte) (header, packed []byte) {
	s := c.encoder.scratch
	if c.series == nil && len(page) >= quickzstd.SeriesBytesMin {
		c.series = new(quickzstd.Series)
	}
	s.packed = s.zstd.AppendNext(s.packed[:0], page, c.series)
	s.header.UncompressedPageSize, s.header.CompressedPageSize = int32(len(page)), int32(len(s.packed))
	s.header.CRC = int32(crc32.ChecksumIEEE(s.packed))
	header = c.encoder.encode(&s.header)
	c.chunk.plainBytes += int64(len(header) + len(page))
	return header, s.packed
}

// endPages ends the last page, and puts the dictionary before the first if any refers to it. It may be repeated.
func (c *Column) endPages() {
	if c.endPage(); c.chunk.placedPages == 0 || c.chunk.dictionaryBytes > 0 {
		return
	}
	c.encoder.scratch.header = format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(c.dictionary.count), Encoding: oldDictionary}),
	}
	page := slices.Concat(c.pack(c.dictionary.plain))
	c.pages, c.chunk.dictionaryBytes = slices.Insert(c.pages, 0, page...), int32(len(page))
}

func (c *Column) appendDefinitions(dst []byte) []byte {
	if len(c.definitions) > 0 || c.defined == 0 {
		c.defineUpTo(c.count)
		return c.appendLevels(dst, c.definitions, c.defined)
	}
	return appendRun(dst, c.count, c.defined)
}

// appendRun appends levels that are all the same.
func appendRun(dst []byte, count int, level uint8) []byte {
	run := append(binary.AppendUvarint(make([]byte, 0, 16), uint64(count)<<1), level)
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(run))), run...)
}

func (c *Column) appendLevels(dst, levels []byte, highest uint8) []byte {
	if highest == 0 {
		return dst
	} else if bytes.Count(levels, levels[:1]) == len(levels) {
		return appendRun(dst, len(levels), levels[0])
	}
	s, encoding := c.encoder.scratch, rle.Encoding{BitWidth: bits.Len8(highest)}
	var err error
	if s.levels, err = encoding.EncodeLevels(s.levels, levels); err != nil {
		c.encoder.err = err
	}
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(s.levels))), s.levels...)
}

func (c *Column) endChunk() chunk {
	ended := c.chunk
	ended.bytes, ended.unordered = int64(len(c.pages)), c.bounds.unordered
	ended.least, ended.greatest = c.bounds.take(c.Field.Kind)
	c.chunk = chunk{}
	if c.empty(); c.placing {
		c.dictionary.reset()
	}
	return ended
}
