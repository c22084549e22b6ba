package rpc

import (
	"context"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// A storeServer is the plugin's side of a store.
type storeServer struct {
	pb.UnimplementedStoreServer
	slot *slot[plugins.Store]
}

func (s storeServer) result(call func(plugins.Store) error) (*pb.Result, error) {
	return &pb.Result{Failure: s.slot.use(call)}, nil
}

func (s storeServer) found(call func(plugins.Store) (plugins.Volume, error)) (*pb.Found, error) {
	var volume plugins.Volume
	failure := s.slot.use(func(store plugins.Store) (err error) {
		volume, err = call(store)
		return err
	})
	return &pb.Found{Failure: failure, Volume: encodeVolume(volume)}, nil
}

func (s storeServer) value(call func(plugins.Store) ([]byte, error)) (*pb.Value, error) {
	var value []byte
	failure := s.slot.use(func(store plugins.Store) (err error) {
		value, err = call(store)
		return err
	})
	return &pb.Value{Failure: failure, Value: value}, nil
}

func (s storeServer) Create(ctx context.Context, v *pb.Volume) (*pb.Found, error) {
	return s.found(func(store plugins.Store) (plugins.Volume, error) { return store.Create(ctx, decodeVolume(v)) })
}

func (s storeServer) Find(ctx context.Context, v *pb.Volume) (*pb.Found, error) {
	return s.found(func(store plugins.Store) (plugins.Volume, error) { return store.Find(ctx, v.GetName()) })
}

func (s storeServer) List(ctx context.Context, _ *pb.Empty) (*pb.Volumes, error) {
	var volumes []*pb.Volume
	failure := s.slot.use(func(store plugins.Store) error {
		list, err := store.List(ctx)
		for _, v := range list {
			volumes = append(volumes, encodeVolume(v))
		}
		return err
	})
	return &pb.Volumes{Failure: failure, Volumes: volumes}, nil
}

func (s storeServer) Delete(ctx context.Context, v *pb.Volume) (*pb.Result, error) {
	return s.result(func(store plugins.Store) error { return store.Delete(ctx, decodeVolume(v)) })
}

func (s storeServer) Shrink(ctx context.Context, v *pb.Volume) (*pb.Result, error) {
	return s.result(func(store plugins.Store) error { return store.Shrink(ctx, decodeVolume(v)) })
}

func (s storeServer) Append(ctx context.Context, a *pb.Addition) (*pb.Result, error) {
	return s.result(func(store plugins.Store) error {
		frames, err := decodeFrames(a.GetFrames())
		if err != nil {
			return err
		}
		return store.Append(ctx, decodeVolume(a.GetVolume()), frames)
	})
}

func (s storeServer) Read(ctx context.Context, r *pb.Range) (*pb.Entries, error) {
	var entries []*pb.Entry
	failure := s.slot.use(func(store plugins.Store) error {
		read, err := store.Read(ctx, decodeVolume(r.GetVolume()), r.GetLog(), string(r.GetAfter()), int(r.GetMaxBytes()))
		for _, e := range read {
			frame, err := encodeFrame(e.Frame)
			if err != nil {
				return plugins.Permanent(err)
			}
			entries = append(entries, &pb.Entry{Frame: frame, Position: []byte(e.Position)})
		}
		return err
	})
	return &pb.Entries{Failure: failure, Entries: entries}, nil
}

func (s storeServer) Drop(ctx context.Context, p *pb.Prefix) (*pb.Result, error) {
	return s.result(func(store plugins.Store) error { return store.Drop(ctx, decodeVolume(p.GetVolume()), p.GetPrefix()) })
}

func (s storeServer) Claim(ctx context.Context, r *pb.Record) (*pb.Value, error) {
	return s.value(func(store plugins.Store) ([]byte, error) {
		return store.Claim(ctx, decodeVolume(r.GetVolume()), r.GetKey(), r.GetValue())
	})
}

func (s storeServer) Get(ctx context.Context, r *pb.Record) (*pb.Value, error) {
	return s.value(func(store plugins.Store) ([]byte, error) {
		return store.Get(ctx, decodeVolume(r.GetVolume()), r.GetKey())
	})
}
