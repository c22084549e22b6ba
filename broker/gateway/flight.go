package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/internal/columnar/arrowipc"
)

type flightService struct{ *gateway }

func statusOf(err error) error {
	if _, isStatus := status.FromError(err); isStatus { // or nil
		return err
	}
	code, _ := classify(err)
	return status.Error(code, err.Error())
}

func checkSize(what string, size int) error {
	if size > maxRequest {
		return fmt.Errorf("%w: the %s has %d bytes, and the limit is %d KiB", errBadRequest, what, size, maxRequest>>10)
	}
	return nil
}

// parseDescriptor reads the path [NAME, option...]. An option is one of flags
// without its dashes, such as "by=device" or "follow".
func parseDescriptor(d *flightpb.FlightDescriptor, flags *pflag.FlagSet) (name string, err error) {
	if err := checkSize("descriptor", proto.Size(d)); err != nil {
		return "", err
	}
	path := d.GetPath()
	if len(path) == 0 {
		return "", fmt.Errorf("%w: give a path descriptor that begins with the exchange's name", errBadRequest)
	}
	for _, option := range path[1:] {
		if err := flags.Parse([]string{"--" + option}); err != nil {
			return "", fmt.Errorf("%w: in the descriptor, %q: %w", errBadRequest, option, err)
		}
	}
	return path[0], nil
}

func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("descriptor", pflag.ContinueOnError)
	flags.Usage = func() {}
	return flags
}

func (s *flightService) ListFlights(_ *flightpb.Criteria, stream flightpb.ListStream) error {
	arrived(stream.Context())
	all, err := s.node.List(stream.Context())
	if err != nil {
		return statusOf(err)
	}
	for _, info := range all {
		var described *flightpb.FlightInfo
		switch {
		case errors.Is(info.Err, weir.ErrNotFound):
			continue // it is still being created, and GetFlightInfo would not find it either
		case info.Err != nil:
			described, err = describeUnreadable(info)
		default:
			described, err = describe(info, false)
		}
		if err == nil {
			err = s.orDrop(stream.Context(), func() error { return stream.Send(described) })
		}
		if err != nil {
			return statusOf(err)
		}
	}
	return nil
}

func (s *flightService) GetFlightInfo(ctx context.Context, d *flightpb.FlightDescriptor) (*flightpb.FlightInfo, error) {
	arrived(ctx)
	flags := newFlags()
	follow := flags.Bool("follow", false, "")
	name, err := parseDescriptor(d, flags)
	if err != nil {
		return nil, statusOf(err)
	}
	info, err := s.node.Lookup(ctx, name)
	if err != nil {
		return nil, statusOf(err)
	}
	described, err := describe(info, *follow)
	return described, statusOf(err)
}

func (s *flightService) GetSchema(ctx context.Context, d *flightpb.FlightDescriptor) (*flightpb.SchemaResult, error) {
	described, err := s.GetFlightInfo(ctx, d)
	if err != nil {
		return nil, err
	}
	return &flightpb.SchemaResult{Schema: described.GetSchema()}, nil
}

// describeUnreadable has no columns, and the cause as its metadata. Its one endpoint
// fails when it is read: with none, a client would take it for an empty table.
func describeUnreadable(info broker.Info) (*flightpb.FlightInfo, error) {
	described, err := describe(broker.Info{
		Exchange: broker.Exchange{ID: info.Exchange.Name()}, Schema: arrow.NewSchema(nil, nil),
	}, false)
	if err != nil {
		return nil, err
	}
	ticket, _ := json.Marshal(request{Name: info.Exchange.Name(), Unreadable: true}) // strings cannot fail
	described.Endpoint = []*flightpb.FlightEndpoint{{Ticket: &flightpb.Ticket{Ticket: ticket}}}
	described.AppMetadata, _ = json.Marshal(map[string]string{"error": info.Err.Error()})
	described.TotalRecords, described.TotalBytes = -1, -1
	return described, nil
}

// describe gives each partition an endpoint with no location, which means here.
func describe(info broker.Info, follow bool) (*flightpb.FlightInfo, error) {
	encoder, err := arrowipc.NewEncoder(info.Schema)
	if err != nil {
		return nil, err
	}
	name := info.Exchange.Name()
	described := &flightpb.FlightInfo{
		Schema:           encoder.FramedSchema(),
		FlightDescriptor: &flightpb.FlightDescriptor{Type: flightpb.FlightDescriptor_PATH, Path: []string{name}},
		TotalRecords:     -1, TotalBytes: -1, // Flight's word for unknown
	}
	if len(info.Pending) == 0 && !info.Exchange.Open {
		described.TotalRecords, described.TotalBytes = info.TotalRows(), info.Bytes
	}
	for partition := range info.Exchange.Consumers {
		ticket, _ := json.Marshal(request{Name: name, Partition: partition, Follow: follow, Start: info.Start}) // strings and numbers cannot fail
		described.Endpoint = append(described.Endpoint, &flightpb.FlightEndpoint{Ticket: &flightpb.Ticket{Ticket: ticket}})
	}
	return described, nil
}

func (s *flightService) DoGet(ticket *flightpb.Ticket, stream flightpb.GetStream) error {
	arrived(stream.Context())
	return statusOf(s.get(ticket, stream))
}

func (s *flightService) get(ticket *flightpb.Ticket, stream flightpb.GetStream) error {
	if err := checkSize("ticket", len(ticket.GetTicket())); err != nil {
		return err
	}
	var wanted request
	if json.Unmarshal(ticket.GetTicket(), &wanted) != nil {
		return fmt.Errorf("%w: take the ticket from an endpoint of GetFlightInfo", errBadRequest)
	}
	if err := s.downloads.take(stream.Context()); err != nil {
		return err
	}
	defer s.downloads.leave()
	source, schema, err := s.open(stream.Context(), wanted)
	if err != nil {
		return err
	}
	defer source.Close()
	encoder, err := arrowipc.NewEncoder(schema)
	if err != nil {
		return err
	}
	send := func(parts ...arrowipc.Part) error {
		for _, part := range parts {
			if err := s.orDrop(stream.Context(), func() error { return sendPart(stream, part) }); err != nil {
				return err
			}
		}
		return nil
	}
	if err := send(encoder.SchemaPart()); err != nil {
		return err
	}
	for block, err := range source.All(stream.Context()) {
		if block.Len() > 0 {
			err = send(encoder.Parts(block.Record())...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
