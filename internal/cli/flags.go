package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/drivers"
)

// named makes sure that a command's first argument is the name of an exchange, and
// that it has at most so many. Zero is no limit.
func named(most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || args[0] == "":
			return errors.New("name the exchange")
		case most > 0 && len(args) > most:
			return fmt.Errorf("did not expect the argument %q", args[most])
		default:
			return broker.Exchange{ID: args[0], Producers: []string{"any"}, Consumers: []string{"any"}}.Validate()
		}
	}
}

// A size is a flag's value in bytes.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0" // which help takes for no default
	}
	return strings.ReplaceAll(humanize.IBytes(uint64(*s)), " ", "")
}

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > 1<<60 {
		return errors.New("write a size like 64MiB")
	}
	*s = size(n)
	return nil
}

// pluginFlags say where plugins are, and how they run. Defaults are read late, so
// that help never shows what is in the environment.
type pluginFlags struct {
	dir, sha256 string
	env         []string
}

func (p *pluginFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&p.dir, "plugin-dir", "", "`folder` with the programs weir-channel-SCHEME (default $WEIR_PLUGIN_DIR)")
	flags.StringSliceVar(&p.env, "plugin-env", nil, "`names` of the environment variables that a plugin may see")
	flags.StringVar(&p.sha256, "plugin-sha256", "", "`checksum` that the plugin must have")
}

func (p *pluginFlags) finder(url string) drivers.Finder {
	return drivers.Finder{Dir: cmp.Or(p.dir, os.Getenv("WEIR_PLUGIN_DIR")), Env: p.env, SHA256: map[string]string{drivers.Scheme(url): p.sha256}}
}

// urlFlags pick a channel type.
type urlFlags struct {
	given   string
	plugins pluginFlags
}

func (u *urlFlags) register(flags *pflag.FlagSet, otherwise string) {
	flags.StringVar(&u.given, "url", "", "`URL` of the channel type, such as nats://host:4222 (default $WEIR_URL, $NATS_URL, then "+otherwise+")")
	u.plugins.register(flags)
}

// chosen returns the URL from the flag or else the environment, or "".
func (u *urlFlags) chosen() string {
	return cmp.Or(u.given, os.Getenv("WEIR_URL"), os.Getenv("NATS_URL"))
}

// apply gives config the URL, or else otherwise, and the plugins.
func (u *urlFlags) apply(config *broker.Config, otherwise string) {
	config.URL = cmp.Or(u.chosen(), otherwise)
	if config.URL != "" && !strings.Contains(config.URL, "://") {
		config.URL = "nats://" + config.URL // as NATS's own tools allow
	}
	finder := u.plugins.finder(config.URL)
	config.PluginDir, config.PluginEnv, config.PluginSHA256 = finder.Dir, finder.Env, finder.SHA256
}
