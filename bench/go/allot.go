package main

import (
	"fmt"
	"os"

	allot "example.com/allot/client/go"
)

const config = `
quota = [
  {name = "tokens", limit = %[1]d, window = "day"},
  {name = "tokens/*", limit = %[1]d, window = "day"},
  {name = "requests/*", rate = "%[2]d/s"},
  {name = "calls/*", limit = %[1]d, kind = "concurrency"},
]
`

func measureAllot(folder string, calls int) (rates, error) {
	path, socket := folder+"/allot.toml", folder+"/allot.sock"
	if err := os.WriteFile(path, []byte(fmt.Sprintf(config, limit, rate)), 0o600); err != nil {
		return rates{}, err
	}
	var client *allot.Client
	stop, err := startServer(func() (err error) {
		client, err = allot.Connect(&allot.ConnectOptions{Socket: socket})
		return err
	}, "allotd", "--config", path, "--data-dir", folder+"/data", "--socket", socket)
	if err != nil {
		return rates{}, err
	}
	defer stop()
	defer client.Close()

	reserve := func(tokens, requests, calls *allot.Quota) (*allot.Hold, error) {
		return client.ReserveMany(ctx, []allot.Demand{tokens.Amount(estimate), requests.Amount(1), calls.Amount(1)})
	}
	names, handles := make([]string, tenants), make([][3]*allot.Quota, tenants)
	for tenant := range handles {
		names[tenant] = fmt.Sprint("tenant-", tenant)
		for index, kind := range []string{"tokens", "requests", "calls"} {
			handles[tenant][index] = client.QuotaFromParts(kind, names[tenant])
		}
	}
	gateway := side[*allot.Hold]{
		reserve: func(tenant int) (*allot.Hold, error) {
			return reserve(handles[tenant][0], handles[tenant][1], handles[tenant][2])
		},
		commit: func(hold *allot.Hold, used uint64) error { return hold.Commit(used, 1, 1) },
		sync:   func() error { return client.Sync(ctx) },
		total: func() (uint64, error) {
			usage, err := client.Query(ctx, client.Quota("tokens"))
			return usage.Committed, err
		},
	}
	// The first use of a name waits for the daemon.
	for tenant := range handles {
		hold, err := gateway.reserve(tenant)
		if err != nil {
			return rates{}, err
		}
		hold.Close()
	}
	result, err := gateway.measureBoth("allot", calls)
	if err != nil {
		return rates{}, err
	}
	gateway.reserve = func(tenant int) (*allot.Hold, error) {
		name := names[tenant]
		return reserve(client.QuotaFromParts("tokens", name), client.QuotaFromParts("requests", name),
			client.QuotaFromParts("calls", name))
	}
	_, err = gateway.measure("allot, names from parts", calls/4, 1)
	return result, err
}
