package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// The cases that are "as deployed" have three processes: a sender, a receiver and weir serve.
// None has a heap floor, or any setting that the product does not make itself.

// profileVariable has the file for the server's CPU profile.
const profileVariable = "WEIR_BENCH_PROFILE"

// deployed runs a case in that setup.
func deployed(run func(*session) (Result, error)) func(*session) (Result, error) {
	return func(s *session) (_ Result, err error) {
		s.floor = nil
		if s.serveURL, err = s.startServe(); err != nil {
			return Result{}, fmt.Errorf("starting weir serve: %w", err)
		}
		if _, err := call[bool](s, "Deploy", s.serveURL); err != nil {
			return Result{}, err
		}
		return run(s)
	}
}

// Deploy has this process use a weir serve, in place of a server of its own.
func (r *Receiver) Deploy(url string, _ *bool) error {
	r.serveURL = url
	return nil
}

// startServe runs this program as weir serve, on free ports, and returns its URL.
func (s *session) startServe() (string, error) {
	self, selfErr := os.Executable()
	dir, dirErr := os.MkdirTemp("", "weir-bench-")
	if err := errors.Join(selfErr, dirErr); err != nil {
		return "", err
	}
	s.later(func() error { return os.RemoveAll(dir) })
	profile, err := s.profilePath("server")
	if err != nil {
		return "", err
	}
	const free = "127.0.0.1:0"
	cmd := exec.Command(self, "serve", "--json", "--data", dir, "--listen", free, "--flight", free, "--http", free)
	// With the user's $WEIR_URL it would start no server of its own.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
	cmd.Env = append(cmd.Env, roleVariable+"=server", profileVariable+"="+profile)
	var log strings.Builder
	cmd.Stderr = &log
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return "", err
	}
	s.later(func() error {
		if err := errors.Join(in.Close(), cmd.Wait()); err != nil {
			return fmt.Errorf("weir serve: %w: %s", err, &log)
		}
		return nil
	})
	var at struct{ NATS string }
	err = json.NewDecoder(out).Decode(&at)
	return at.NATS, err
}

// attendServe runs beside weir serve, and ends the process with its standard input, so that it
// outlasts no benchmark, however that ends.
func attendServe() {
	var s session
	var err error
	if path := os.Getenv(profileVariable); path != "" {
		err = s.profileInto(path)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // an error is an end too
	if err := errors.Join(err, s.close()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
