package redis

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
)

const isReplica = "it is a replica, which takes no writes; give the address of the primary"

// explain names the server in an error, and sorts it by what the core should do.
func explain(address string, err error) error {
	if reply, ok := errors.AsType[goredis.Error](err); ok {
		err = explainReply(reply)
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = plugins.Permanent(err)
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		err = fmt.Errorf("no server answers (%w); start one there, or correct the URL", op.Err)
	}
	return fmt.Errorf("the Redis server at %s: %w", address, err)
}

// explainReply handles an error that the server sent.
func explainReply(reply goredis.Error) error {
	// A server that does not know AUTH quotes its arguments, password and all.
	text, _, _ := strings.Cut(reply.Error(), ", with args")
	text, _, _ = strings.Cut(text, " script: ")
	code, _, _ := strings.Cut(text, " ")
	switch {
	case code == "WRONGPASS":
		return plugins.Permanent(errors.New("the user or password in the URL is wrong"))
	case code == "NOAUTH":
		return plugins.Permanent(errors.New("a password is needed; put it in the URL, like redis://:password@host:6379"))
	case code == "NOPERM", strings.Contains(text, "The user executing the script"), strings.Contains(text, "ACL failure"):
		return plugins.Permanent(fmt.Errorf("permission denied: %s", text))
	case code == "MOVED", code == "CROSSSLOT", code == "CLUSTERDOWN":
		return plugins.Permanent(errors.New("it is part of a Redis Cluster, and Weir needs a single server"))
	case code == "DENIED", code == "WRONGTYPE", strings.HasPrefix(text, "ERR AUTH"),
		strings.HasPrefix(text, "ERR unknown command"), strings.HasPrefix(text, "ERR DB index"):
		return plugins.Permanent(errors.New(text))
	case code == "READONLY": // which passes in a failover
		return errors.New(isReplica)
	case code == "OOM":
		return fmt.Errorf("%w: it has reached its maxmemory", plugins.ErrStoreFull)
	case code == codeGone:
		return plugins.ErrNotFound
	}
	return errors.New(text)
}
