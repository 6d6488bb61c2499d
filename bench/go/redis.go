package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

const pool = "tokens:day-1"

func measureRedis(folder string, calls int) (rates, error) {
	socket := folder + "/redis.sock"
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, PoolSize: goroutines})
	defer client.Close()
	stop, err := startServer(func() error {
		if _, err := os.Stat(socket); err != nil {
			return err
		}
		return client.Ping(ctx).Err()
	}, "redis-server", "--port", "0", "--unixsocket", socket, "--dir", folder,
		"--appendonly", "yes", "--appendfsync", "everysec", "--save", "")
	if err != nil {
		return rates{}, err
	}
	defer stop()
	reserve, err := loadScript(client, "../redis_reserve.lua")
	if err != nil {
		return rates{}, err
	}
	commit, err := loadScript(client, "../redis_commit.lua")
	if err != nil {
		return rates{}, err
	}

	names := make([][3]string, tenants)
	for n := range names {
		names[n] = [3]string{fmt.Sprintf("tokens:%d:day-1", n), fmt.Sprint("requests:", n), fmt.Sprint("calls:", n)}
	}
	var holds atomic.Int64
	return side[[]string]{
		reserve: func(tenant int) ([]string, error) {
			own := names[tenant]
			keys := []string{pool, own[0], own[1], own[2], "hold:" + strconv.FormatInt(holds.Add(1), 10)}
			return keys, reserve(keys, estimate, limit, rate, limit)
		},
		commit: func(keys []string, used uint64) error { return commit(keys, used) },
		sync: func() error {
			if err := client.ConfigSet(ctx, "appendfsync", "always").Err(); err != nil {
				return err
			}
			if err := client.Incr(ctx, "syncs").Err(); err != nil {
				return err
			}
			return client.ConfigSet(ctx, "appendfsync", "everysec").Err()
		},
		total: func() (uint64, error) { return client.Get(ctx, pool).Uint64() },
	}.measureBoth("go-redis with Lua", calls)
}

func loadScript(client *redis.Client, path string) (func(keys []string, arguments ...any) error, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	digest, err := client.ScriptLoad(ctx, string(source)).Result()
	return func(keys []string, arguments ...any) error {
		granted, err := client.EvalSha(ctx, digest, keys, arguments...).Bool()
		if err == nil && !granted {
			return errors.New(path + " refused a call")
		}
		return err
	}, err
}
