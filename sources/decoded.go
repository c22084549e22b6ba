package sources

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/columnar/arrowipc"
)

// decoded is what remote and stored feeds share: they get Arrow IPC, and decode it on the reader's
// goroutine. They do so before they take a message, so that a sink never hears that a block was
// read when it could not be.
type decoded struct {
	channelFeed
	messages channel.MessageReader
	decoder  arrowipc.Decoder
	schema   *arrow.Schema
	// records is what the reader has yet to take of the first message. If the channel stops,
	// they are the collector's to free.
	records []arrow.Record
	size    int64 // of that message
	// note is the first message instead, if it has a Kind.
	note framing.Note
}

func (d *decoded) peek() (*arrow.Schema, error) {
	for {
		if len(d.records) == 0 {
			delivery, err := d.messages.Peek()
			if err == nil && delivery.Note {
				return d.schema, d.peekNote(delivery)
			} else if err == nil {
				d.records, err = framing.Decode(&d.decoder, delivery)
			}
			if err != nil {
				return d.schema, d.blame(err)
			}
			d.schema, d.size = d.records[0].Schema(), delivery.Size
		}
		if d.records[0].NumRows() > 0 {
			return d.schema, nil
		}
		empty, err := d.take() // it came only for its schema
		empty.Release()
		if err != nil {
			return d.schema, err
		}
	}
}

func (d *decoded) peekNote(delivery channel.Delivery) (err error) {
	d.note, err = framing.DecodeNote(delivery)
	d.size = delivery.Size
	if d.schema == nil || d.note.Kind == "" {
		err = cmp.Or(err, fmt.Errorf("%w: a note has no kind, or came before the schema", weir.ErrCorrupt))
	}
	return d.blame(err)
}

func (d *decoded) takeNote() (arrowblock.Block, error) {
	note := d.note
	d.note = framing.Note{}
	if err := d.messages.Take(); err != nil {
		return arrowblock.Block{}, d.blame(err)
	}
	d.counts.Bytes += d.size
	return d.open(note)
}

func (d *decoded) take() (_ arrowblock.Block, err error) {
	if d.note.Kind != "" {
		return d.takeNote()
	}
	if len(d.records) == 0 {
		return arrowblock.Block{}, weir.ErrEmpty
	}
	rec := d.records[0]
	defer rec.Release()
	d.records = d.records[1:]
	if len(d.records) > 0 {
		_, err = d.messages.Peek() // for a failure since
	} else {
		d.records, err = nil, d.messages.Take()
	}
	if err != nil {
		return arrowblock.Block{}, d.blame(err)
	} else if d.records == nil {
		d.counts.Bytes += d.size
	}
	d.counts.Rows += rec.NumRows()
	return arrowblock.New(rec), nil
}

func (d *decoded) stop(cause error) {
	d.records = nil
	d.channelFeed.stop(cause)
}
