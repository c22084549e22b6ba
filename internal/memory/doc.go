// Package memory groups the two ways in which Weir manages memory. budget counts bytes against
// limits, and allocates none. recycle reuses buffers, and has no limits.
//
// May import: weir.
package memory
