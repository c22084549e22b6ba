package bench

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/tcp"
)

const farRate, farDelay = 250e6, 10 * time.Millisecond // bytes a second, and one way

// farDriver is TCP whose frames arrive as they would over a long link.
type farDriver struct{}

type farTransport struct{ plugins.Transport }

func (farDriver) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	t, err := tcp.Driver{}.Open(ctx, options)
	return farTransport{t}, err
}

func (t farTransport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	type flight struct {
		plugins.Frame
		lands time.Time
	}
	var (
		lines   = map[bool]chan flight{false: make(chan flight, 1<<12), true: make(chan flight, 1<<12)} // by Control
		free    time.Time                                                                               // when the link has sent all data so far
		landing sync.WaitGroup
	)
	for _, line := range lines {
		landing.Go(func() {
			for f := range line {
				time.Sleep(time.Until(f.lands))
				deliver(f.Frame)
			}
		})
	}
	err := t.Transport.Receive(ctx, func(f plugins.Frame) {
		leaves := time.Now()
		if !f.Control { // these come on one goroutine
			free = leaves.Add(max(0, free.Sub(leaves)) + time.Duration(float64(f.Size())/farRate*1e9))
			leaves = free
		}
		lines[f.Control] <- flight{f, leaves.Add(farDelay)}
	})
	close(lines[false])
	close(lines[true])
	landing.Wait()
	return err
}

// far also follows the window, which is the memory that the reader has lent, while it
// reads at full speed and then at a tenth of the link's.
func far(s *session) (Result, error) {
	config := broker.Config{Name: "sender", URL: "tcp://", Drivers: map[string]plugins.Driver{"tcp": farDriver{}}}
	sender, senderErr := s.openNode(config, "tcp")
	config.Name = "receiver"
	receiver, receiverErr := s.openNode(config, "tcp")
	if err := errors.Join(senderErr, receiverErr); err != nil {
		return Result{}, err
	}
	blocks := large.deck()
	j := job{ID: "far", Producers: 1, Partitions: 1, Blocks: 1 << 30}
	source, err := receiver.Source(exchangeOf(j), 0)
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var producing sync.WaitGroup
	producing.Go(func() { _ = produce(ctx, sender, j, blocks) }) // the reader hears of any failure
	defer producing.Wait()
	defer cancel()

	var window float64
	read := func(pause time.Duration) arm {
		return timed(func(n int) error {
			for rows := 0; rows < n*large.Rows; {
				block, err := source.Next(ctx)
				if err != nil {
					return err
				}
				rows += block.Len()
				time.Sleep(pause * time.Duration(block.Size()))
				block.Release()
			}
			window = float64(source.Stats().Memory.Used) / (1 << 20)
			return nil
		})
	}
	result, err := s.race("MB/s", blocks.megabytes(), read(0))
	result.Peer, result.Ratio, result.Notes = farRate/1e6, result.Weir/(farRate/1e6), map[string]float64{"window_mib": window}
	if err == nil {
		_, err = read(10 * time.Second / farRate)(max(1, int(600*s.Time.Seconds())))
	}
	result.Notes["window_mib_behind_slow_reader"] = window
	return result, err
}
