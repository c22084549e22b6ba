// Package files reads and writes the tables that the commands move. It finds files, tells their
// formats apart, and takes them together as one [Table]. It knows nothing of exchanges.
//
//   - csvfile, jsonl and parquetfile each have a format. Arrow's is in columnar/arrowipc.
//   - jsonl also takes single JSON objects, such as the messages of a stream: its Sampler finds
//     their columns, and its Builder collects them as records.
//   - lines samples a text, and has its rows parsed on all cores.
//   - cells reads a value that is spelled as text, and has the names that --type takes.
//
// May import: weir, internal/columnar.
package files
