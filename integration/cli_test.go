package integration

import "os"

func removeBinary(code int) { os.Exit(code) }
