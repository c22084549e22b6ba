package embedded

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
)

// ErrUnauthenticated is from [Start], for a port that would let other machines in
// without credentials.
var ErrUnauthenticated = errors.New("open to other machines with no authentication")

// A door is a port that a configuration can open.
type door struct {
	name, host    string
	open, guarded bool
	fix           string
}

func doorsOf(c *server.Options) []door {
	const authorize, confine = "give it an authorization block in the configuration", "give it a loopback address in the configuration"
	logins := clientsLogIn(c)
	ws, mqtt, leaf := &c.Websocket, &c.MQTT, &c.LeafNode
	wsLogins := (logins || ws.Token != "" || ws.Password != "") && ws.NoAuthUser == ""
	mqttLogins := (logins || mqtt.Token != "" || mqtt.Password != "") && mqtt.NoAuthUser == ""
	leafLogins := logins
	if leaf.Username != "" || len(leaf.Users) > 0 { // these take the place of the clients'
		leafLogins = leaf.Password != "" || len(leaf.Users) > 0 && allHavePasswords(leaf.Users)
	}
	return []door{
		{"NATS", c.Host, !c.DontListen, logins || verifies(c.TLSConfig) && !c.AllowNonTLS, authorize},
		{"the cluster port", c.Cluster.Host, c.Cluster.Port != 0, c.Cluster.Password != "" || verifies(c.Cluster.TLSConfig), authorize},
		{"the supercluster port", c.Gateway.Host, c.Gateway.Port != 0, c.Gateway.Password != "" || verifies(c.Gateway.TLSConfig), authorize},
		{"the leaf node port", leaf.Host, leaf.Port != 0, leafLogins || verifies(leaf.TLSConfig), authorize},
		{"the WebSocket port", ws.Host, ws.Port != 0, wsLogins || verifies(ws.TLSConfig), authorize},
		{"the MQTT port", mqtt.Host, mqtt.Port != 0, mqttLogins || verifies(mqtt.TLSConfig), authorize},
		{"the monitoring port", c.HTTPHost, c.HTTPPort != 0 || c.HTTPSPort != 0, false, confine},
		{"the profiling port", c.Host, c.ProfPort != 0, false, "take prof_port out of the configuration"},
	}
}

// clientsLogIn reports whether every client has to show a secret.
func clientsLogIn(c *server.Options) bool {
	shared := c.Authorization != "" || c.Password != ""
	signed := len(c.TrustedOperators)+len(c.TrustedKeys) > 0
	listed := len(c.Users)+len(c.Nkeys) > 0 && allHavePasswords(c.Users)
	return (shared || signed || listed) && c.NoAuthUser == ""
}

func allHavePasswords(users []*server.User) bool {
	return !slices.ContainsFunc(users, func(u *server.User) bool { return u.Password == "" })
}

// checkDoors refuses a port that lets other machines in without credentials. It comes
// after NewServer, which fills in hosts and may add a user for anonymous clients.
func checkDoors(c *server.Options) error {
	for _, door := range doorsOf(c) {
		if !door.open || door.guarded {
			continue
		}
		address, err := net.ResolveIPAddr("ip", door.host)
		if err != nil {
			return fmt.Errorf("%s: %w", door.name, err)
		} else if !address.IP.IsLoopback() {
			return fmt.Errorf("%s would be %w; %s", door.name, ErrUnauthenticated, door.fix)
		}
	}
	return nil
}

// verifies reports whether a peer needs a certificate from a named authority. With
// none named, any certificate from a public one would do.
func verifies(config *tls.Config) bool {
	return config != nil && config.ClientAuth == tls.RequireAndVerifyClientCert && config.ClientCAs != nil
}
