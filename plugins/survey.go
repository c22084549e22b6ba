package plugins

import "context"

// A SurveyDriver is a [Driver] whose nodes can all be asked for their numbers, as
// "weir top" does. It works only compiled in.
type SurveyDriver interface {
	Driver
	// OpenSurvey has answer called, from any goroutine, whenever a node asks.
	// ctx bounds the call, not the survey's life. An error does not keep the node
	// from opening.
	OpenSurvey(ctx context.Context, options Options, answer func() []byte) (Survey, error)
}

// A Survey reaches every node that has opened one at the same place.
type Survey interface {
	// Ask returns the answers that come promptly, this node's own among them.
	// Calls may overlap.
	Ask(ctx context.Context) ([][]byte, error)
	// Close is called once.
	Close() error
}
