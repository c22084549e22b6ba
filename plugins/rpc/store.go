package rpc

import (
	"context"

	"google.golang.org/grpc"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// A store is the host's side of a plugin's store.
type store struct{ *supervisor }

// A storeClient has the services of a store.
type storeClient struct {
	pb.StoreClient
	pb.CellsClient
}

// ask calls a method of the current process's store.
func ask[Q any, R reply](
	ctx context.Context, s store, method func(storeClient, context.Context, Q, ...grpc.CallOption) (R, error), request Q,
) (r R, err error) {
	err = s.do(ctx, func(ctx context.Context, proc *process) (err error) {
		r, err = outcome(method(proc.store, ctx, request))
		return err
	})
	return r, err
}

func (s store) Create(ctx context.Context, volume plugins.Volume) (plugins.Volume, error) {
	found, err := ask(ctx, s, storeClient.Create, encodeVolume(volume))
	return decodeVolume(found.GetVolume()), err
}

func (s store) Find(ctx context.Context, name string) (plugins.Volume, error) {
	found, err := ask(ctx, s, storeClient.Find, &pb.Volume{Name: name})
	return decodeVolume(found.GetVolume()), err
}

func (s store) List(ctx context.Context) ([]plugins.Volume, error) {
	list, err := ask(ctx, s, storeClient.List, &pb.Empty{})
	var volumes []plugins.Volume
	for _, v := range list.GetVolumes() {
		volumes = append(volumes, decodeVolume(v))
	}
	return volumes, err
}

func (s store) Delete(ctx context.Context, volume plugins.Volume) error {
	_, err := ask(ctx, s, storeClient.Delete, encodeVolume(volume))
	return err
}

func (s store) Shrink(ctx context.Context, volume plugins.Volume) error {
	_, err := ask(ctx, s, storeClient.Shrink, encodeVolume(volume))
	return err
}

func (s store) Append(ctx context.Context, volume plugins.Volume, frames []plugins.Frame) error {
	encoded, err := encodeFrames(frames)
	if err != nil {
		return s.named(err)
	}
	_, err = ask(ctx, s, storeClient.Append, &pb.Addition{Volume: encodeVolume(volume), Frames: encoded})
	return err
}

func (s store) Read(ctx context.Context, volume plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
	request := &pb.Range{Volume: encodeVolume(volume), Log: log, After: []byte(after), MaxBytes: int64(maxBytes)}
	read, err := ask(ctx, s, storeClient.Read, request)
	if err != nil {
		return nil, err
	}
	entries := make([]plugins.Entry, len(read.GetEntries()))
	for i, e := range read.GetEntries() {
		entries[i].Position = string(e.GetPosition())
		if entries[i].Frame, err = plugins.ParseFrame(e.GetFrame()); err != nil {
			return nil, s.named(plugins.Permanent(err))
		}
	}
	return entries, nil
}

func (s store) Drop(ctx context.Context, volume plugins.Volume, prefix string) error {
	_, err := ask(ctx, s, storeClient.Drop, &pb.Prefix{Volume: encodeVolume(volume), Prefix: prefix})
	return err
}

func (s store) Claim(ctx context.Context, volume plugins.Volume, key string, value []byte) ([]byte, error) {
	record, err := ask(ctx, s, storeClient.Claim, &pb.Record{Volume: encodeVolume(volume), Key: key, Value: value})
	return record.GetValue(), err
}

func (s store) Get(ctx context.Context, volume plugins.Volume, key string) ([]byte, error) {
	record, err := ask(ctx, s, storeClient.Get, &pb.Record{Volume: encodeVolume(volume), Key: key})
	if len(record.GetValue()) == 0 {
		return nil, err
	}
	return record.GetValue(), err
}
