// Weir-channel-redis is the plugin for redis:// URLs. Weir starts it from its
// plugin folder; it is not run by hand.
package main

import (
	"github.com/weir/weir/plugins/redis"
	"github.com/weir/weir/plugins/rpc"
)

func main() { rpc.Serve(redis.Driver{}) }
