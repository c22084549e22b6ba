package rpc

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// A cellsServer is the plugin's side of a store's cells.
type cellsServer struct {
	pb.UnimplementedCellsServer
	slot *slot[plugins.Store]
}

func (s cellsServer) use(call func(plugins.CellStore) error) *pb.Failure {
	return s.slot.use(func(store plugins.Store) error {
		if cells, ok := store.(plugins.CellStore); ok {
			return call(cells)
		}
		return plugins.Permanent(fmt.Errorf("%w: its store has no cells", errors.ErrUnsupported))
	})
}

func (s cellsServer) Swap(ctx context.Context, c *pb.Change) (*pb.Current, error) {
	var cell plugins.Cell
	failure := s.use(func(store plugins.CellStore) error {
		frames, err := decodeFrames(c.GetFrames())
		if err == nil {
			cell, err = store.Swap(ctx, decodeVolume(c.GetVolume()), decodeCell(c.GetCell()), frames)
		}
		return err
	})
	return &pb.Current{Failure: failure, Cell: encodeCell(cell)}, nil
}

func (s cellsServer) Load(ctx context.Context, c *pb.Change) (*pb.Current, error) {
	var cell plugins.Cell
	failure := s.use(func(store plugins.CellStore) (err error) {
		cell, err = store.Load(ctx, decodeVolume(c.GetVolume()), c.GetCell().GetKey())
		return err
	})
	return &pb.Current{Failure: failure, Cell: encodeCell(cell)}, nil
}

func (s cellsServer) Keys(ctx context.Context, p *pb.Prefix) (*pb.KeyList, error) {
	var keys []string
	failure := s.use(func(store plugins.CellStore) (err error) {
		keys, err = store.Keys(ctx, decodeVolume(p.GetVolume()), p.GetPrefix())
		return err
	})
	return &pb.KeyList{Failure: failure, Keys: keys}, nil
}

func (s cellsServer) Watch(p *pb.Prefix, changes grpc.ServerStreamingServer[pb.Current]) error {
	failure := s.use(func(store plugins.CellStore) error {
		return store.Watch(changes.Context(), decodeVolume(p.GetVolume()), p.GetPrefix(), func(cell plugins.Cell) {
			_ = changes.Send(&pb.Current{Cell: encodeCell(cell)}) // if this fails, the context has ended
		})
	})
	if failure == nil {
		return nil
	}
	return changes.Send(&pb.Current{Failure: failure})
}
