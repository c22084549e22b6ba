// Natsreader counts the rows of a stored partition with a plain NATS client. It
// imports nothing of Weir, and follows the steps in docs/consumers.md.
//
//	go run ./examples/natsreader nats://127.0.0.1:4222 weather 0
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: natsreader URL NAME PARTITION")
	}
	partition, err := strconv.Atoi(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	rows, err := countPartition(context.Background(), os.Args[1], os.Args[2], partition)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows)
}

func countPartition(ctx context.Context, url, name string, partition int) (rows int64, err error) {
	conn, err := nats.Connect(url)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return 0, err
	}
	names, err := js.Stream(ctx, "WEIR_NAMES")
	if err != nil {
		return 0, err
	}
	generation, err := names.GetLastMsgForSubject(ctx, "weir.names."+name)
	if err != nil {
		return 0, err
	}
	stream, err := js.Stream(ctx, fmt.Sprintf("WEIR_STORE_%s_%s", name, generation.Data))
	if err != nil {
		return 0, err
	}

	config := stream.CachedInfo().Config
	prefix := fmt.Sprintf("weir.store.%s.%s", name, generation.Data)
	var label struct{ Format, Producers, Partitions int }
	if err := json.Unmarshal([]byte(config.Metadata["weir.label"]), &label); err != nil {
		return 0, err
	}
	if label.Format != 1 || partition < 0 || partition >= label.Partitions {
		return 0, fmt.Errorf("cannot read partition %d of %+v", partition, label)
	}

	for producer := range label.Producers {
		record, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(fmt.Sprintf("%s.record.commit.%d", prefix, producer)))
		if err != nil {
			return 0, fmt.Errorf("the commit of producer %d: %w", producer, err)
		}
		var commit struct {
			Attempt string
			Frames  []int
		}
		if err := json.Unmarshal(record.Data, &commit); err != nil {
			return 0, err
		}
		subject := fmt.Sprintf("%s.data.%d.%s.%d", prefix, producer, commit.Attempt, partition)
		n, err := countChannel(ctx, stream, subject, commit.Frames[partition])
		if err != nil {
			return 0, err
		}
		rows += n
	}
	return rows, nil
}

func countChannel(ctx context.Context, stream jetstream.Stream, subject string, frames int) (rows int64, err error) {
	var block bytes.Buffer
	for seq, position := 0, uint64(0); seq < frames; {
		m, err := stream.GetMsg(ctx, position+1, jetstream.WithGetMsgSubject(subject))
		if err != nil {
			return 0, fmt.Errorf("frame %d of %d: %w", seq, frames, err)
		}
		if position = m.Sequence; m.Header.Get("Weir-Seq") != strconv.Itoa(seq) {
			continue
		}
		seq++
		if block.Write(m.Data); m.Header.Get("Weir-Kind") != "block" {
			continue
		}
		reader, err := ipc.NewReader(&block)
		if err != nil {
			return 0, err
		}
		for reader.Next() {
			rows += reader.Record().NumRows()
		}
		if reader.Release(); reader.Err() != nil {
			return 0, reader.Err()
		}
		block.Reset()
	}
	return rows, nil
}
