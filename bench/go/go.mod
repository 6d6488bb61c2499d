module example.com/allot/bench/go

go 1.19

require (
	example.com/allot/client/go v0.0.0
	github.com/redis/go-redis/v9 v9.7.3 // v9.17 does not build with Go 1.19
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
)

replace example.com/allot/client/go => ../../client/go
