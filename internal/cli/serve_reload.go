package cli

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/weir/weir/broker/embedded"
)

// reloadOn reloads at each signal, until stop is called. server is nil for a gateway alone.
func (s *serve) reloadOn(hangups <-chan os.Signal, server *embedded.Server, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var reloading sync.WaitGroup
	reloading.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				s.reload(server, log)
			}
		}
	})
	return func() {
		cancel()
		reloading.Wait()
	}
}

func (s *serve) reload(server *embedded.Server, log *slog.Logger) {
	report := func(what string, err error) {
		if err != nil {
			log.Error(what+" was not reloaded, and the old one stays", "error", err)
		} else {
			log.Info(what + " was reloaded")
		}
	}
	if s.server.ConfigFile != "" {
		report("the configuration", server.Reload())
	}
	if s.doors.cert != "" {
		report("the gateway's certificate", s.doors.loadCertificate())
	}
	if s.server.ConfigFile == "" && s.doors.cert == "" {
		log.Info("there is nothing to reload without --config or --tls-cert")
	}
}
