// Package protocol delivers blocks between nodes exactly once, in order and in bounded memory,
// over a transport that may lose, repeat, reorder or damage frames. docs/protocol.md has the format.
//
// An [Endpoint] is one node's state machine. It has no I/O, clock or goroutine: its owner feeds
// it frames with Receive and time with Tick, and takes frames from Poll when woken. One mutex
// guards the Endpoint and all its links and ends. Checksums are computed outside it.
//
// A channel has two ends: a [Sender] under the sink and a [Receiver] under the source. Blocks go
// one way in data frames. Each end also sends the other reports, which hold its whole state. A data
// frame carries the part of that which is about credit.
//
// # Flow control
//
// Frames are numbered by sequence, from 0, for ordering, acknowledgement and resending. Memory is
// counted apart from that, by position: the payload bytes of the channel so far, plus returned.
//
//   - credit is the position up to which the receiver has reserved memory. A frame may be sent
//     once it ends within the credit.
//   - need is the position at which the sender's first block without credit ends. Less is of no
//     use, because a reader takes only whole blocks.
//   - want is the position up to which the sender would like credit: its backlog and a little more.
//   - returned is the total of the positions that the sender has skipped, to give back credit.
//   - The first window is a channel's first 64 KiB, which may be sent without credit to save a
//     round trip. A receiver with no room refuses them, and they wait for credit like the rest.
//
// For example, in KiB, with a reader that is waiting and has memory to spare:
//
//  1. The sink pushes a block of 40. It is sequence 0, and ends at position 40. That is within
//     the first window, so it is sent at once, with want 80.
//  2. The receiver reserves 40 for the frame, lends 40 more, and reports acked 1 and credit 80.
//     The sender frees the frame. The receiver frees its 40 when the reader takes the block.
//  3. The sink pushes a block of 100: sequence 1, ending at 140. That is past the credit, so the
//     sender only reports need 140 and want 280.
//  4. The receiver reserves 200 more and reports credit 280. The frame is sent and acknowledged.
//  5. The sink goes idle with 140 unused. The sender skips to position 280 and reports returned
//     140, and the receiver frees that much. A next block of 10 would end at 290.
package protocol
