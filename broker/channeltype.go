package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/drivers"
	"github.com/weir/weir/internal/channel/protocol"
	"github.com/weir/weir/internal/channel/remote"
	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// A channelType is a node's connection through one URL.
type channelType struct {
	scheme string
	port   *remote.Port   // nil if the node has no Name
	store  *stored.Client // nil if the type has none
}

// connect opens a channel type for each URL. On an error, those in n.types are
// still to be closed.
func (n *Node) connect(ctx context.Context) error {
	c := n.config
	if c.URL == "" {
		return nil
	}
	finder := drivers.Finder{Given: c.Drivers, Dir: c.PluginDir, Env: c.PluginEnv, SHA256: c.PluginSHA256}
	var openSurvey func()
	early := n.receive.Child(1.0 / 8)
	for _, url := range append([]string{c.URL}, c.MoreURLs...) {
		driver, scheme, err := finder.Find(url)
		if err != nil {
			return err
		} else if _, err := n.via(scheme); err == nil {
			return fmt.Errorf("two URLs have the scheme %s, and an exchange could not tell them apart", scheme)
		}
		t := &channelType{scheme: scheme}
		n.types = append(n.types, t)
		options := plugins.Options{URL: url, Node: wire.Token(cmp.Or(c.Name, "unnamed")), MaxAge: c.DeliveryTimeout, Logger: c.Logger}
		if driver, ok := driver.(plugins.StoreDriver); ok {
			if store, err := driver.OpenStore(ctx, options); err == nil {
				t.store = stored.NewClient(store, c.timeouts(), c.Logger)
			} else if !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		if driver, ok := driver.(plugins.SurveyDriver); ok && openSurvey == nil {
			openSurvey = func() { n.census.Open(ctx, driver, options) }
		}
		if c.Name == "" {
			continue
		}
		transport, err := driver.Open(ctx, options)
		if errors.Is(err, plugins.ErrNameTaken) {
			return fmt.Errorf("the name %q is %w: %w", c.Name, weir.ErrDuplicate, err)
		} else if err != nil {
			return err
		}
		config := protocol.Config{Node: c.Name, Incarnation: uint64(time.Now().UnixNano()), Timeouts: c.timeouts(), Early: early}
		config.Arrived = func(partition string, producer int, peer string, fingerprint uint64) {
			n.lobby.arrive(partition, arrival{producer, peer, fingerprint, t})
		}
		if t.port, err = remote.Start(transport, config, c.Logger); err != nil {
			return err
		}
	}
	// This comes last, as an answer reads the node. One that may not be watched still works.
	if openSurvey != nil {
		openSurvey()
	}
	if c.Name == "" {
		_, err := n.store("")
		return err
	}
	return nil
}

func (n *Node) disconnect() error {
	err := n.census.Close()
	for _, t := range n.types {
		if t.port != nil {
			err = errors.Join(err, t.port.Close(n.errClosed()))
		}
		if t.store != nil {
			err = errors.Join(err, t.store.Close(n.errClosed()))
		}
	}
	return err
}

// via returns the channel type with a scheme, or with none the first.
func (n *Node) via(scheme string) (*channelType, error) {
	var schemes []string
	for _, t := range n.types {
		if scheme == "" || strings.EqualFold(scheme, t.scheme) {
			return t, nil
		}
		schemes = append(schemes, t.scheme)
	}
	if len(n.types) == 0 {
		return nil, errors.New("this node has no URL, and so has local channels only")
	}
	return nil, fmt.Errorf("this node has no channel type %q; it has %s", scheme, strings.Join(schemes, ", "))
}

// store returns the store of the channel type with a scheme, or with none the
// first store that there is.
func (n *Node) store(scheme string) (*stored.Client, error) {
	if i := slices.IndexFunc(n.types, func(t *channelType) bool { return t.store != nil }); i >= 0 && scheme == "" {
		return n.types[i].store, nil
	}
	t, err := n.via(scheme)
	if err != nil {
		return nil, err
	} else if t.store == nil {
		return nil, fmt.Errorf("%w: the channel type %s has no store, and carries live exchanges only", errors.ErrUnsupported, t.scheme)
	}
	return t.store, nil
}
