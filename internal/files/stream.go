package files

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/files/parquetfile"
)

// OpenReader is Open for one input that is no file, such as an upload. The index of a Parquet or Arrow
// file comes last, so up to maxSpooled bytes of one go into a temporary file first.
func OpenReader(ctx context.Context, name string, r io.Reader, maxSpooled int64, options Options) (*Table, error) {
	content := bufio.NewReader(&repeater{r: r})
	if head := headOf(content); !arrowipc.IsFile(head) && !parquetfile.IsFile(head) {
		return newTable(ctx, []*Input{{Name: name, stream: content}}, options)
	}
	file, err := os.CreateTemp("", "weir-")
	if err != nil {
		return nil, fmt.Errorf("%s has to be saved before it can be read, and cannot: %w; send an Arrow stream instead", name, err)
	}
	in := &Input{Name: name, held: file, isSpooled: true}
	n, err := io.Copy(file, io.LimitReader(content, maxSpooled+1))
	if err == nil && n > maxSpooled {
		err = fmt.Errorf("%w: the limit on a Parquet or Arrow file is %s; send an Arrow stream instead", weir.ErrTooLarge, humanize.IBytes(uint64(maxSpooled)))
	} else if err == nil {
		in.info, err = file.Stat()
	}
	if err != nil {
		return nil, errors.Join(in.blame(err), file.Close(), os.Remove(file.Name()))
	}
	return newTable(ctx, []*Input{in}, options)
}
