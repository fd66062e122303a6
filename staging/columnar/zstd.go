package columnar

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/compress"
	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
	parquetzstd "github.com/parquet-go/parquet-go/compress/zstd"
)

// zstdCodec spares a page the search for repeats if a sample shows that it would gain little, as with UUIDs, hashes
// and timestamps. Such a page gets only zstd's Huffman coding, in a quarter of the time.
type zstdCodec struct{ parquetzstd.Codec }

const (
	sampleShare, minSampleBytes = 32, 2 << 10
	// A page above maxSampledBytes has long values, whose repeats lie too far apart for a sample to see.
	minSampledBytes, maxSampledBytes = 8 * minSampleBytes, pageBytes + strideBytes/4
)

// The library's window of 4 MiB would make each encoder walk through memory that no page needs.
var zstdEncoders = sync.Pool{New: func() any {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(2*pageBytes), // the options are valid
		zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
	return encoder
}}

func (*zstdCodec) Encode(dst, page []byte) ([]byte, error) {
	encoder := zstdEncoders.Get().(*zstd.Encoder)
	defer zstdEncoders.Put(encoder)
	if len(page) >= minSampledBytes && len(page) <= maxSampledBytes {
		// Huffman coding has to save a fifth, and come within a tenth of the search.
		sample := page[len(page)/2:][:max(minSampleBytes, len(page)/sampleShare)]
		if entropy := compress.ShannonEntropyBits(sample) / 8; 5*entropy <= 4*len(sample) {
			if dst = encoder.EncodeAll(sample, dst[:0]); 10*entropy <= 11*len(dst) {
				return appendLiteralFrame(dst[:0], page)
			}
		}
	}
	return encoder.EncodeAll(page, dst[:0]), nil
}

var huffmanCoders = sync.Pool{New: func() any { return new(huff0.Scratch) }}

// appendLiteralFrame writes a frame of RFC 8878 whose blocks have literals and no sequences.
func appendLiteralFrame(dst, content []byte) ([]byte, error) {
	const (
		frameMagic, oneSegmentWithSize = 0xfd2fb528, 0b1010_0000
		rawBlock, compressedBlock      = 0, 2
		fourStreamsWithTable           = 0b11_10
		maxBlock, literalsOverhead     = 128 << 10, 6
	)
	coder := huffmanCoders.Get().(*huff0.Scratch)
	defer huffmanCoders.Put(coder)
	dst = append(binary.LittleEndian.AppendUint32(dst, frameMagic), oneSegmentWithSize)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(content)))
	// Blocks of equal size leave no scrap that is too short for a table of its own.
	blocks, left := len(content)/maxBlock+1, len(content)
	for block := range slices.Chunk(content, len(content)/blocks+1) {
		left -= len(block)
		coder.Reuse = huff0.ReusePolicyNone
		literals, _, err := huff0.Compress4X(block, coder)
		switch {
		case errors.Is(err, huff0.ErrIncompressible), errors.Is(err, huff0.ErrUseRLE), err == nil && len(literals)+literalsOverhead >= len(block):
			dst = append(appendBlockHeader(dst, rawBlock, len(block), left == 0), block...)
		case err != nil:
			return nil, err
		default:
			dst = appendBlockHeader(dst, compressedBlock, len(literals)+literalsOverhead, left == 0)
			dst = binary.LittleEndian.AppendUint64(dst, fourStreamsWithTable|uint64(len(block))<<4|uint64(len(literals))<<22)[:len(dst)+5]
			dst = append(append(dst, literals...), 0) // the number of sequences
		}
	}
	return dst, nil
}

func appendBlockHeader(dst []byte, kind, size int, last bool) []byte {
	header := uint32(kind<<1 | size<<3)
	if last {
		header |= 1
	}
	return binary.LittleEndian.AppendUint32(dst, header)[:len(dst)+3]
}
