package arrowipc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Codec is one of IPC's ways to compress buffers, or empty for none.
type Codec string

var codecs = map[Codec]byte{"lz4": codecLZ4, "zstd": codecZSTD}

// Validate reports a Codec that is not known.
func (c Codec) Validate() error {
	if _, ok := codecs[c]; !ok && c != "" {
		return fmt.Errorf("there is no compression %q; choose lz4 or zstd", c)
	}
	return nil
}

// zstdWriters are costly to make. With these options they start no goroutine.
var zstdWriters = sync.Pool{New: func() any {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1))
	return w
}}

// deflate returns a buffer's full length and its compressed bytes or, if that is
// no shorter, -1 and the bytes as they are.
func (c Codec) deflate(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	buffer := bytes.NewBuffer(binary.LittleEndian.AppendUint64(make([]byte, 0, 8+len(b)/2), uint64(len(b))))
	var w io.WriteCloser
	if codecs[c] == codecZSTD {
		z := zstdWriters.Get().(*zstd.Encoder)
		defer zstdWriters.Put(z)
		z.ResetContentSize(buffer, int64(len(b)))
		w = z
	} else {
		z := lz4.NewWriter(buffer)
		_ = z.Apply(lz4.BlockSizeOption(lz4.Block256Kb), lz4.ChecksumOption(false))
		w = z
	}
	_, _ = w.Write(b) // a bytes.Buffer cannot fail
	_ = w.Close()
	out := buffer.Bytes()
	if len(out) >= 8+len(b) {
		return append(binary.LittleEndian.AppendUint64(out[:0], math.MaxUint64), b...)
	}
	return out
}

// inflate is the reverse of deflate.
func (l *loader) inflate(b []byte) ([]byte, error) {
	length := pop(&b)
	switch {
	case length == -1:
		return bytes.Clone(b), nil
	case length < 0:
		return nil, corrupt("a buffer has a negative length")
	case length > maxBody-*l.inflated:
		return nil, errBodyTooLarge
	}
	*l.inflated += length

	var r io.Reader
	switch codec := l.compression.byte(compressionCodec); codec {
	case codecLZ4:
		z := lz4.NewReader(bytes.NewReader(b))
		defer z.Reset(nil) // returns its buffers to their pool
		r = z
	case codecZSTD:
		z, err := zstd.NewReader(bytes.NewReader(b), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		defer z.Close()
		r = z
	default:
		return nil, unsupported("compression codec %d", codec)
	}
	content, err := fromReader(r)(length)
	if err != nil {
		return nil, corrupt("a buffer does not decompress")
	}
	return content, nil
}
