module example.com/weir-channel-dir

go 1.26.0
