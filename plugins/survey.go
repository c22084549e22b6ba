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

// A NewsSurvey is a [Survey] that also spreads news, so that what happened on a node is
// still known once that has gone. Its methods may overlap.
type NewsSurvey interface {
	Survey
	// Tell sends news of up to 64 KiB to the nodes that listen, and does not wait for them. News may
	// be lost, but Close sends what it can first. It may be called during or after Close.
	Tell(news []byte) error
	// Listen has hear called with all news from now on, from any goroutine. It is called at most once.
	Listen(hear func(news []byte)) error
	// Remember has answer called, from any goroutine, whenever a node calls Recall. It is called once.
	Remember(answer func() []byte) error
	// Recall is Ask, for the answers of Remember.
	Recall(ctx context.Context) ([][]byte, error)
}
