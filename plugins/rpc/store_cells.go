package rpc

import (
	"context"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// A cellStore is a store whose plugin has declared cells.
type cellStore struct{ store }

var _ plugins.CellStore = cellStore{}

func (s cellStore) Swap(ctx context.Context, volume plugins.Volume, next plugins.Cell, frames []plugins.Frame) (plugins.Cell, error) {
	encoded, err := encodeFrames(frames)
	if err != nil {
		return plugins.Cell{}, s.named(err)
	}
	current, err := ask(ctx, s.store, storeClient.Swap, &pb.Change{Volume: encodeVolume(volume), Cell: encodeCell(next), Frames: encoded})
	return decodeCell(current.GetCell()), err
}

func (s cellStore) Load(ctx context.Context, volume plugins.Volume, key string) (plugins.Cell, error) {
	current, err := ask(ctx, s.store, storeClient.Load, &pb.Change{Volume: encodeVolume(volume), Cell: &pb.Cell{Key: key}})
	return decodeCell(current.GetCell()), err
}

func (s cellStore) Keys(ctx context.Context, volume plugins.Volume, prefix string) ([]string, error) {
	list, err := ask(ctx, s.store, storeClient.Keys, &pb.Prefix{Volume: encodeVolume(volume), Prefix: prefix})
	return list.GetKeys(), err
}

func (s cellStore) Watch(ctx context.Context, volume plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	return s.do(ctx, func(ctx context.Context, proc *process) error {
		changes, err := proc.store.Watch(ctx, &pb.Prefix{Volume: encodeVolume(volume), Prefix: prefix})
		if err != nil {
			return err
		}
		for {
			current, err := outcome(changes.Recv())
			if err != nil {
				return err
			}
			changed(decodeCell(current.GetCell()))
		}
	})
}
