package arrowblock

import (
	"errors"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

// Encode returns the Block as a complete Arrow IPC stream, which any Arrow
// library of any version can read.
func (b Block) Encode() ([]byte, error) {
	if b.content == nil {
		return nil, errors.New("the zero Block has no schema to encode")
	}
	encoder, err := arrowipc.NewEncoder(b.Schema())
	if err != nil {
		return nil, err
	}
	return encoder.Stream(b.rec).Append(nil), nil
}

// Decode returns all rows of a complete Arrow IPC stream as one Block. The
// Block points into stream, which must not change afterwards.
//
// Every length and offset is checked before it is used. Bytes that are damaged
// or cut off give a weir.ErrCorrupt.
func Decode(stream []byte) (Block, error) {
	var decoder arrowipc.Decoder
	rec, err := decoder.Decode(stream)
	if err != nil {
		return Block{}, err
	}
	return own(rec), nil
}
