package rpc

import (
	"errors"
	"strings"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// batchBytes bounds a batch of several frames. It is well under the 4 MiB that a
// gRPC server takes by default, which a plugin in another language may have kept.
const batchBytes = 2 << 20

// batchLen returns how many of the frames make the next batch.
func batchLen(frames []plugins.Frame) int {
	size := 0
	for i, f := range frames {
		if size += f.Size(); size > batchBytes && i > 0 {
			return i
		}
	}
	return len(frames)
}

func encodeFrame(f plugins.Frame) ([]byte, error) { return f.AppendBinary(make([]byte, 0, f.Size())) }

func encodeFrames(frames []plugins.Frame) ([][]byte, error) {
	encoded := make([][]byte, len(frames))
	for i, f := range frames {
		var err error
		if encoded[i], err = encodeFrame(f); err != nil {
			return nil, plugins.Permanent(err)
		}
	}
	return encoded, nil
}

func decodeFrames(encoded [][]byte) (frames []plugins.Frame, err error) {
	frames = make([]plugins.Frame, len(encoded))
	for i, b := range encoded {
		if frames[i], err = plugins.ParseFrame(b); err != nil {
			return nil, err
		}
	}
	return frames, nil
}

func encodeVolume(v plugins.Volume) *pb.Volume {
	return &pb.Volume{Name: v.Name, Generation: v.Generation, Label: v.Label, Replicas: int64(v.Replicas), Size: v.Bytes}
}

func decodeVolume(v *pb.Volume) plugins.Volume {
	return plugins.Volume{
		Name: v.GetName(), Generation: v.GetGeneration(), Label: v.GetLabel(),
		Replicas: int(v.GetReplicas()), Bytes: v.GetSize(),
	}
}

func encodeCell(c plugins.Cell) *pb.Cell {
	return &pb.Cell{Key: c.Key, Value: c.Value, Version: []byte(c.Version)}
}

func decodeCell(c *pb.Cell) plugins.Cell {
	return plugins.Cell{Key: c.GetKey(), Value: c.GetValue(), Version: string(c.GetVersion())}
}

// kinds has the errors that errors.Is still finds on the other side.
var kinds = map[pb.Failure_Kind]error{
	pb.Failure_KIND_PERMANENT:   plugins.ErrPermanent,
	pb.Failure_KIND_NAME_TAKEN:  plugins.ErrNameTaken,
	pb.Failure_KIND_NOT_FOUND:   plugins.ErrNotFound,
	pb.Failure_KIND_STORE_FULL:  plugins.ErrStoreFull,
	pb.Failure_KIND_UNSUPPORTED: errors.ErrUnsupported,
}

func encodeError(err error) *pb.Failure {
	if err == nil {
		return nil
	}
	// Protobuf refuses a string that is not UTF-8.
	failure := &pb.Failure{Message: strings.ToValidUTF8(err.Error(), "\uFFFD")}
	for kind, sentinel := range kinds {
		if errors.Is(err, sentinel) {
			failure.Kinds = append(failure.Kinds, kind)
		}
	}
	return failure
}

// A driverError is one that the channel type returned, as opposed to a fault of
// its process.
type driverError struct{ failure *pb.Failure }

func (e driverError) Error() string { return e.failure.GetMessage() }

func (e driverError) Is(target error) bool {
	for _, kind := range e.failure.GetKinds() {
		if kinds[kind] == target {
			return true
		}
	}
	return false
}

// A reply is a message that may hold an error.
type reply interface{ GetFailure() *pb.Failure }

// outcome folds a reply's failure into the call's error.
func outcome[R reply](r R, err error) (R, error) {
	if err == nil && r.GetFailure() != nil {
		err = driverError{r.GetFailure()}
	}
	return r, err
}
