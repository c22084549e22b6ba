// Package columnar groups the kernels that work on Arrow arrays. They know nothing of channels,
// budgets or nodes.
//
//   - layout sorts Arrow's types by how they lie in memory, and adds those that v15 lacks. The others build on it.
//   - gather copies chosen rows, and merge joins sorted blocks.
//   - keys gives a row's hash or range, and sortkey compares rows.
//   - sorting follows the order of a stream, by time or by other columns.
//   - unify converts between schemas that differ only as their writers do.
//   - arrowipc reads and writes Arrow's streams and files.
//
// Package arrowblock is built on these, so only merge and sorting can use it.
//
// May import: weir, arrowblock, internal/memory/recycle.
package columnar
