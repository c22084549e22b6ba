package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/direct"
)

// directHeader, on a control message, is the announcement of its sender's direct path.
const directHeader = "Direct"

// directConfig is what a URL says about the direct path.
type directConfig struct {
	on               bool
	listen, announce address
}

// An address may lack either part.
type address struct{ host, port string }

func (a address) isEverywhere() bool { return net.ParseIP(a.host).IsUnspecified() }

func (c *config) readDirect(query url.Values) (err error) {
	if c.direct.on, err = strconv.ParseBool(cmp.Or(query.Get("direct"), "false")); err != nil {
		return errors.New(`the NATS URL's parameter "direct" is true or false`)
	}
	if !query.Has("direct") && (query.Has("direct-listen") || query.Has("direct-announce")) {
		return errors.New("the NATS URL's parameters direct-listen and direct-announce go with direct=true")
	}
	if c.direct.listen, err = readAddress(query, "direct-listen"); err != nil {
		return err
	}
	if c.direct.announce, err = readAddress(query, "direct-announce"); err != nil {
		return err
	}
	if c.direct.announce.isEverywhere() || c.direct.announce.port == "0" {
		return errors.New(`the NATS URL's parameter "direct-announce" is what other nodes dial, so it cannot be 0.0.0.0, [::] or port 0`)
	}
	return nil
}

// addressForm is a name, an IPv4 address or an IPv6 one in brackets, then a port.
var addressForm = regexp.MustCompile(`^([\w.-]{0,253}|\[[[:xdigit:]:.]{2,45}(?:%[\w.-]{1,32})?\])(?::(\d{1,5}))?$`)

func readAddress(query url.Values, name string) (address, error) {
	// A number alone is a port that lacks its colon, and no host.
	if found := addressForm.FindStringSubmatch(query.Get(name)); found != nil && (found[1] == "" || strings.Trim(found[1], "0123456789") != "") {
		if port, err := strconv.ParseUint(cmp.Or(found[2], "0"), 10, 16); err == nil {
			a := address{host: strings.Trim(found[1], "[]")}
			if found[2] != "" {
				a.port = strconv.FormatUint(port, 10)
			}
			return a, nil
		}
	}
	return address{}, fmt.Errorf("the NATS URL's parameter %q takes a host, a :port or both, like 10.0.0.1:7400 or [fd00::1]:7400", name)
}

// from fills in what the URL leaves open, given the address by which the node reaches NATS.
func (c directConfig) from(local string) direct.Config {
	own := "127.0.0.1" // for a server in this process, which is reached by no address
	if local, err := netip.ParseAddrPort(local); err == nil {
		own = local.Addr().String()
	}
	listenHost := cmp.Or(c.listen.host, own)
	if !c.listen.isEverywhere() {
		own = listenHost
	}
	return direct.Config{
		Listen: net.JoinHostPort(listenHost, cmp.Or(c.listen.port, "0")),
		Host:   cmp.Or(c.announce.host, own), Port: c.announce.port,
	}
}

// openDirect puts the direct path in front of the transport.
func (t *transport) openDirect(ctx context.Context, c directConfig) (_ plugins.Transport, err error) {
	config := c.from(t.control.LocalAddr())
	t.directTLS = t.control.encrypted.Load()
	config.Node, config.TLS, config.Logger = t.node, t.directTLS, t.logger
	if t.direct, err = direct.Open(ctx, t, config); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t.direct, nil
}

// offersDirect turns false if NATS takes up TLS at a reconnection, and the links have none.
func (t *transport) offersDirect() bool {
	return t.direct != nil && (t.directTLS || !t.control.encrypted.Load())
}
