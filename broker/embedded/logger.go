package embedded

import (
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"
)

// logger passes the server's log to slog. The server's own exits the process on
// a fatal error; this one hands the error to Start.
//
// The log is also the only place where NATS tells why a stream has stopped.
type logger struct {
	log   *slog.Logger
	fatal chan error
	// writeFailed is set once the disk has refused a write. NATS never tries again.
	writeFailed atomic.Bool
	// changeMissed is set once the cluster has made or changed a stream, and this
	// server has not followed because it was full.
	changeMissed atomic.Bool
	// reloading is set while NATS closes, one by one, the routes that have an old password.
	reloading atomic.Bool
}

// These begin with NATS's own words, since other lines repeat what a client has sent.
var (
	failedWrite  = regexp.MustCompile(`^(JetStream|RAFT|Filestore|Stream|Error|Failed).*(no space left|quota exceeded|not enough space|will be DISABLED)`)
	missedChange = regexp.MustCompile(`^Stream (create|update) failed.*insufficient storage`)
	refusedRoute = regexp.MustCompile(`^\S+ - rid:\d+ - authentication error`)
)

// refusalDelay holds up the refusal of a route. A server that has learned of this one
// from a third dials again at once, hundreds of times a second. NATS has no setting
// for that, but it logs before it hangs up, on that connection's own goroutine.
const refusalDelay = time.Second

func (l *logger) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l *logger) Warnf(format string, args ...any)   { l.log.Warn(l.hear(format, args)) }
func (l *logger) Errorf(format string, args ...any)  { l.log.Error(l.hear(format, args)) }
func (l *logger) Debugf(string, ...any)              {}
func (l *logger) Tracef(string, ...any)              {}

func (l *logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

// hear acts on what a message tells, and returns its text.
func (l *logger) hear(format string, args []any) string {
	message := fmt.Sprintf(format, args...)
	switch {
	case failedWrite.MatchString(message):
		l.writeFailed.Store(true)
	case missedChange.MatchString(message):
		l.changeMissed.Store(true)
	case refusedRoute.MatchString(message) && !l.reloading.Load():
		time.Sleep(refusalDelay)
	}
	return message
}
