package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/transfer/receiving"
	"github.com/weir/weir/sources"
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
		name, value, hasValue := strings.Cut(option, "=")
		if err := setOption(flags, name, value, hasValue); err != nil {
			return "", err
		}
	}
	return path[0], nil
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
			described, err = describe(info, request{Partition: receiving.All})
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
	described, err := s.flightInfo(ctx, d)
	return described, statusOf(err)
}

func (s *flightService) flightInfo(ctx context.Context, d *flightpb.FlightDescriptor) (_ *flightpb.FlightInfo, err error) {
	var r request
	flags := r.flags()
	flags.IntVar(&r.Partition, "partition", receiving.All, "")
	if r.Name, err = parseDescriptor(d, flags); err != nil {
		return nil, err
	} else if flags.Changed("partition") && r.Partition < 0 {
		return nil, badRequest(errors.New("a partition is a number, from 0"))
	} else if err := r.check(); err != nil {
		return nil, err
	}
	if r.Live { // of which nothing is known until its producer is met
		return newFlightInfo(r.Name, arrow.NewSchema(nil, nil), r)
	}
	info, err := s.lookup(ctx, r)
	if err == nil && r.Wait > 0 { // DoGet would wait as long again
		err = checkComplete(info, r)
	}
	if err != nil {
		return nil, err
	}
	return describe(info, r)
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
	name := info.Exchange.Name()
	described, err := newFlightInfo(name, arrow.NewSchema(nil, nil), request{Name: name, Unreadable: true})
	if err == nil {
		described.AppMetadata, _ = json.Marshal(map[string]string{"error": info.Err.Error()}) // strings cannot fail
	}
	return described, err
}

// describe gives each partition that a request asks for an endpoint.
func describe(info broker.Info, r request) (*flightpb.FlightInfo, error) {
	from, to, err := receiving.Partitions(info.Exchange, r.Partition)
	if err != nil {
		return nil, badRequest(err)
	}
	selection, err := receiving.Select(info.Schema, r.Columns)
	if err != nil {
		return nil, badRequest(err)
	}
	// A ticket that resumes or waits is good for newer rows each time. Any other is for those of now.
	isFixed := !r.resumes() && (!info.Exchange.Continuous || !r.Follow && r.Wait <= 0)
	var tickets []request
	var rows int64
	for r.Partition = from; r.Partition < to; r.Partition++ {
		if r.Name, r.Start = info.Exchange.Name(), info.Start; isFixed {
			r.Until = info.End(r.Partition)
		}
		tickets, rows = append(tickets, r), rows+info.Rows[r.Partition]
	}
	described, err := newFlightInfo(r.Name, selection.Schema, tickets...)
	mayShrink := info.Exchange.RetainFor > 0 || info.Exchange.RetainBytes > 0
	if err == nil && isFixed && !mayShrink && len(info.Pending) == 0 && !info.Exchange.Open {
		described.TotalRecords = rows
		if to-from == len(info.Rows) && r.Columns == nil {
			described.TotalBytes = info.Bytes
		}
	}
	return described, err
}

// newFlightInfo has an endpoint for each ticket, with no location, which means here.
func newFlightInfo(name string, schema *arrow.Schema, tickets ...request) (*flightpb.FlightInfo, error) {
	encoder, err := arrowipc.NewEncoder(schema)
	if err != nil {
		return nil, err
	}
	described := &flightpb.FlightInfo{
		Schema:           encoder.FramedSchema(),
		FlightDescriptor: &flightpb.FlightDescriptor{Type: flightpb.FlightDescriptor_PATH, Path: []string{name}},
		TotalRecords:     -1, TotalBytes: -1, // Flight's word for unknown
	}
	for _, r := range tickets {
		ticket, _ := json.Marshal(r) // strings and numbers cannot fail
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
	ctx := stream.Context()
	return s.serveDownload(ctx, wanted, func(d *download) error {
		encoder, err := arrowipc.NewEncoder(d.Schema)
		if err != nil {
			return err
		}
		if err := s.orDrop(ctx, func() error { return sendPart(stream, encoder.SchemaPart(), "") }); err != nil {
			return err
		}
		return d.each(ctx, func(rec arrow.Record, cursor sources.Cursor) error {
			parts := encoder.Parts(rec)
			for i, part := range parts {
				var metadata string
				if i == len(parts)-1 { // those before it are dictionaries
					metadata = string(cursor)
				}
				if err := s.orDrop(ctx, func() error { return sendPart(stream, part, metadata) }); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
