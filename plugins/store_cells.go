package plugins

import "context"

// A CellStore is a [Store] that can hold continuous exchanges. Beside logs and records, its
// volumes have cells: small values that are replaced again and again. Weir keeps each
// producer's last commit in one, and each named reader's cursor.
//
// Keys of cells are made like those of records, and the two do not clash. Delete removes
// cells too, and Drop leaves them alone. The room of a cell's earlier values must come back.
// The rules of a Store's methods apply, also over RPC.
type CellStore interface {
	Store
	// Swap appends frames as Append does, and then gives the cell with next's Key the Value of
	// next, if it still has the Version of next. Either way it returns the cell as it then is. Of
	// several calls with one Version, from any processes, at most one changes the cell.
	//
	// The cell must not change unless the store has the frames, even if its server restarts
	// in the middle of the call. If it does not change, all, some or none of them may be there.
	Swap(ctx context.Context, volume Volume, next Cell, frames []Frame) (Cell, error)
	// Load returns a cell. It sees every Swap that has returned.
	Load(ctx context.Context, volume Volume, key string) (Cell, error)
	// Keys returns, in any order, those of the cells that begin with prefix and a dot. It
	// may include cells that have been emptied.
	Keys(ctx context.Context, volume Volume, prefix string) ([]string, error)
	// Watch passes those cells to changed, one at a time: first as they are, and then promptly
	// after each Swap, from whichever process. Of several values in a row it may pass only the
	// last. It need not pass empty ones. changed returns promptly, and keeps the Value.
	//
	// It returns an error when ctx ends, which may have no deadline, and within seconds if it
	// may have missed a change or the volume is gone. Weir then calls it again.
	Watch(ctx context.Context, volume Volume, prefix string, changed func(Cell)) error
}

// A Cell is a key with its present value. One that was never written has no Value and no Version.
type Cell struct {
	Key string
	// Value is at most MaxFrame bytes. To swap in an empty one removes the cell.
	Value []byte
	// Version is the store's own text, which differs for each value that the cell has had, also
	// before it was removed. While it is removed it may have none.
	Version string
}
