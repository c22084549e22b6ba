package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// Reload reads ConfigFile again, with the files that it names, and applies it to the
// running server. The other fields of Config keep their place, and the nodes of
// [Server.Drivers] follow a new password.
//
// It changes nothing if Start would refuse the file, or if NATS cannot change one of
// the settings while it runs. Without a ConfigFile it does nothing.
func (s *Server) Reload() error {
	if s.config.ConfigFile == "" {
		return nil
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	settings, err := s.config.settings()
	if err != nil {
		return err
	}
	if hashed(settings) && !hashed(s.settings) {
		return errors.New("the nodes inside this process cannot log in with a bcrypt hash; put that user in a list of users")
	}
	settings.StoreDir = cmp.Or(settings.StoreDir, s.settings.StoreDir)
	keepPorts(settings, s.settings)
	s.login.admit(settings)

	trial, owner, err := s.prepare(settings.Clone())
	if err != nil {
		return err
	}
	trial.Shutdown()
	current := s.current.Load()
	current.log.reloading.Store(true)
	defer current.log.reloading.Store(false)
	if err := current.ReloadOptions(settings.Clone()); errors.Is(err, server.ErrConfigReloadNotSupported) {
		setting, _, _ := strings.Cut(err.Error(), ":") // the values follow, and may be secrets
		return fmt.Errorf("%s; that takes a restart", setting)
	} else if err != nil {
		return err
	}
	s.settings = settings
	s.login.use(settings)
	return s.folder.record(owner)
}
