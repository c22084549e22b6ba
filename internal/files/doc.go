// Package files reads and writes the tables that the commands move. It tells formats apart,
// and has Arrow's; CSV and Parquet have folders of their own. It knows nothing of exchanges.
//
// May import: weir, internal/columnar.
package files
