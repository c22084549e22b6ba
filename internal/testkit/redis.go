package testkit

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"
)

// Redis starts a redis-server on a free loopback port, with persistence off, and
// stops it when the test ends. args come last on its command line, so they win.
// With "--port" among them, it stands in for a server that the test has stopped.
func Redis(tb testing.TB, args ...string) (url string) {
	tb.Helper()
	return RedisWith(tb, nil, args...)
}

// RedisWith is Redis with arguments that must come first, such as a configuration file.
func RedisWith(tb testing.TB, first []string, args ...string) (url string) {
	tb.Helper()
	Slow(tb, "starts redis-server")
	program, err := exec.LookPath("redis-server")
	if err != nil {
		Absent(tb, "redis-server is not installed")
	}
	var log []byte
	for range 3 { // another process may take the port first
		port := UnusedPort(tb)
		if i := slices.Index(args, "--port"); i >= 0 && i+1 < len(args) {
			port = args[i+1]
		}
		dir := tb.TempDir()
		logFile := filepath.Join(dir, "redis.log")
		server := exec.Command(program, slices.Concat(first, []string{
			"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--logfile", logFile, "--save", "", "--appendonly", "no",
		}, args)...)
		var complaints bytes.Buffer
		server.Stderr = &complaints
		Check(tb, server.Start())
		exited := make(chan struct{})
		go func() {
			_ = server.Wait()
			close(exited)
		}()
		stop := func() {
			_ = server.Process.Kill()
			<-exited
		}
		tb.Cleanup(stop)
		if redisIsReady(logFile, exited) {
			return "redis://127.0.0.1:" + port
		}
		stop()
		log, _ = os.ReadFile(logFile)
		log = append(log, complaints.Bytes()...)
	}
	tb.Fatalf("redis-server did not start:\n%s", log)
	return ""
}

// UnusedPort returns a loopback port that was free a moment ago.
func UnusedPort(tb testing.TB) string {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(tb, err)
	Check(tb, listener.Close())
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

var redisReady = regexp.MustCompile("Ready to accept connections|Sentinel ID is")

// redisIsReady goes by the server's log, since an answer on the port could come
// from another test's server.
func redisIsReady(logFile string, exited <-chan struct{}) bool {
	for timeout := time.After(20 * time.Second); ; {
		if log, _ := os.ReadFile(logFile); redisReady.Match(log) {
			return true
		}
		select {
		case <-exited:
			return false
		case <-timeout:
			return false
		case <-time.After(5 * time.Millisecond):
		}
	}
}
