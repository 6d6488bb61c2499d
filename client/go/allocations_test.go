//go:build !race

// The race detector makes sync.Pool drop what it is given.

package allot_test

import (
	"testing"
	"time"

	allot "example.com/allot/client/go"
	. "example.com/allot/client/go/internal/testdaemon"
)

func TestOnlyTheHoldIsAllocated(t *testing.T) {
	client := Start(t).Client
	a, b, budget := client.Quota("ample/a"), client.Quota("ample/b"), client.Quota("spend/a")
	Equal(t, testing.AllocsPerRun(200, func() {
		hold, err := client.ReserveMany(ctx, []allot.Demand{a.Amount(5), b.Amount(1)}, allot.TTL(time.Minute))
		Must(t, err)
		defer hold.Close()
		Must(t, hold.Progress(1, 1))
		Must(t, hold.Commit(2, 1))
	}), 1)
	Equal(t, testing.AllocsPerRun(200, func() {
		usage := allot.PricedUsage{
			Budget: budget, Quantities: allot.Quantities{"in": 1, "out": 2}, Dimensions: allot.Dimensions{"model": "large"},
		}
		hold, err := client.ReserveUsage(ctx, usage, []allot.Demand{a.Amount(1)})
		Must(t, err)
		Must(t, hold.CommitUsage(allot.Quantities{"out": 1}))
	}), 1)
	Equal(t, testing.AllocsPerRun(200, func() {
		Must(t, errorOf(client.Consume(ctx, client.Quota("ample/a"), 1, allot.Key("k"))))
		Must(t, errorOf(client.Query(ctx, a)))
	}), 0)
}
