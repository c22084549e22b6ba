package rpc

import (
	"bytes"
	"sync"
)

// maxLine bounds the memory that a plugin's output takes in the host.
const maxLine = 32 << 10

// A lineWriter passes each line that is written to it to a function.
type lineWriter struct {
	emit func(line string)

	mu   sync.Mutex
	line []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for part := range bytes.Lines(p) {
		w.line = append(w.line, part[:min(len(part), maxLine-len(w.line))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			w.end()
		}
	}
	return len(p), nil
}

// flush passes on a last line that has no newline.
func (w *lineWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end()
}

func (w *lineWriter) end() {
	line := w.line
	if len(line) == maxLine {
		// Cut between words: half a URL would not be masked.
		line = append(line[:bytes.LastIndexByte(line, ' ')+1], "[cut]"...)
	}
	if line = bytes.TrimRight(line, "\r\n"); len(line) > 0 {
		w.emit(string(line))
	}
	w.line = w.line[:0]
}
