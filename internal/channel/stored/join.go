package stored

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/sorting"
)

// join creates a producer's exchange, or checks that it is as the producer says. It sets x as soon
// as there is one, since withRoom, through which it writes, may look there for what can give way.
func (c *Client) join(ctx context.Context, x *Exchange, output Output, withRoom func(context.Context, func() error) error) error {
	encoder, err := arrowipc.NewEncoder(output.Schema)
	if err != nil {
		return err
	}
	own := encoder.Empty().Append(nil)
	if err := c.fits(schemaKey, own); err != nil {
		return err
	}
	err = withRoom(ctx, func() error {
		found, err := c.create(ctx, output.Definition, output.Replicas)
		if err == nil {
			*x = found
		}
		return err
	})
	if err != nil {
		return err
	}

	// The first producer's schema is stored, and the others are compared with that.
	var stream []byte
	err = withRoom(ctx, func() (err error) {
		stream, err = c.claim(ctx, *x, schemaKey, own)
		return err
	})
	if errors.Is(err, weir.ErrStoreFull) {
		// A producer that is not needed, or does not match, should hear that first.
		if stream, _ = c.get(ctx, *x, schemaKey); stream != nil {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	schema, err := new(arrowipc.Decoder).Schema(stream)
	if err != nil {
		return err
	}
	if err := sorting.SameColumns(output.Schema, schema, output.Timed); err != nil {
		return fmt.Errorf("this producer does not match what is stored: %w", err)
	}
	return nil
}
