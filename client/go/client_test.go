package allot_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	allot "example.com/allot/client/go"
	. "example.com/allot/client/go/internal/testdaemon"
)

var (
	ctx   = context.Background()
	large = allot.Dimensions{"model": "large", "region": "eu"}
)

func refused(t *testing.T, err error, status allot.Status) *allot.Error {
	t.Helper()
	var refusal *allot.Error
	if !errors.Is(err, status) || !errors.As(err, &refusal) {
		t.Fatalf("got %v, want %v", err, status)
	}
	return refusal
}

func errorOf[T any](_ T, err error) error { return err }

func reserve(t *testing.T, client *allot.Client, name string, amount uint64, options ...allot.Option) *allot.Hold {
	t.Helper()
	hold, err := client.Reserve(ctx, client.Quota(name), amount, options...)
	Must(t, err)
	return hold
}

// inParallel starts the work, and returns a function that waits for it.
func inParallel(count int, work func(index int)) (wait func()) {
	var group sync.WaitGroup
	for index := 0; index < count; index++ {
		group.Add(1)
		go func(index int) {
			defer group.Done()
			work(index)
		}(index)
	}
	return group.Wait
}

func TestCommitSpendsPartAndGivesTheRestBack(t *testing.T) {
	d := Start(t)
	hold := reserve(t, d.Client, "tokens/a", 60, allot.TTL(time.Hour))
	d.Expect("tokens", 0, 60)
	Equal(t, hold.Available(), 40)
	Equal(t, hold.Version(), d.Query("tokens/a").Version)
	Equal(t, hold.Limits(), []allot.Limit{{Limit: 100, Remaining: 40}})
	Equal(t, time.Until(hold.ExpiresAt()).Round(time.Hour), time.Hour)
	Must(t, hold.Extend(3*time.Hour))
	Equal(t, time.Until(hold.ExpiresAt()).Round(time.Hour), 3*time.Hour)
	refused(t, hold.Commit(61), allot.ErrExceedsHold)
	Must(t, hold.Commit(25))
	Must(t, hold.Close())
	Equal(t, hold.State().String(), "committed")
	refused(t, hold.Release(), allot.ErrAlreadyCommitted)
	d.Expect("tokens/a", 25, 0)
	Must(t, d.Client.Sync(ctx))
}

func TestCloseReleasesOnlyWhatIsItsOwn(t *testing.T) {
	d := Start(t)
	first := reserve(t, d.Client, "tokens/a", 10, allot.Key("k\x00ey"))
	replay := reserve(t, d.Client, "tokens/a", 10, allot.Key("k\x00ey"))
	byID, err := d.Client.Find(ctx, first.ID())
	Must(t, err)
	byKey, err := d.Client.FindByKey(ctx, d.Client.Quota("tokens/a"), "k\x00ey")
	Must(t, err)
	Equal(t, [2]bool{first.Replayed(), replay.Replayed()}, [2]bool{false, true})
	for _, other := range []*allot.Hold{replay, byID, byKey} {
		Equal(t, other.ID(), first.ID())
		other.Close()
	}
	d.Expect("tokens/a", 0, 10)
	first.Close()
	d.Expect("tokens/a", 0, 0)
	refused(t, first.Commit(), allot.ErrInvalid)

	tokens := d.Client.Quota("tokens/a")
	refused(t, errorOf(d.Client.FindByKey(ctx, tokens, "k")), allot.ErrUnknownReservation)
	refused(t, errorOf(d.Client.Reserve(ctx, tokens, 10, allot.Key("k\x00ey"))), allot.ErrAlreadyReleased)
	again := reserve(t, d.Client, "tokens/a", 10, allot.Key("k\x00ey"), allot.ReserveAgain())
	refused(t, errorOf(d.Client.Reserve(ctx, tokens, 11, allot.Key("k\x00ey"))), allot.ErrKeyConflict)
	Equal(t, again.Detach(), again.ID())
	again.Close()
	d.Expect("tokens/a", 0, 10)
}

func TestSeveralNamesAreAllOrNothing(t *testing.T) {
	d := Start(t)
	var demands []allot.Demand
	for _, name := range []string{"tokens/a", "tokens/b", "jobs/a", "daily", "slow"} {
		demands = append(demands, d.Client.Quota(name).Amount(1))
	}
	hold, err := d.Client.ReserveMany(ctx, demands)
	Must(t, err)
	Equal(t, hold.Limits()[3], allot.Limit{Limit: 5, Remaining: 4, ResetsAt: d.Query("daily").ResetsAt})
	refusal := refused(t, errorOf(d.Client.ReserveMany(ctx, demands[:3])), allot.ErrExhausted)
	Equal(t, refusal.Error(), `allot: exhausted at "jobs/a"`)
	Equal(t, refusal.Limits[2], allot.Limit{Limit: 1})
	Equal(t, refusal.RetryAfter > 0 && refusal.QueuePosition == 1, true)
	d.Expect("tokens", 0, 2)
	refused(t, hold.Commit(1), allot.ErrInvalid)
	Must(t, hold.Commit(1, 0, 1, 1, 1))
	d.Expect("tokens", 1, 0)
}

func TestConsumeAndFree(t *testing.T) {
	d := Start(t)
	tokens := d.Client.Quota("tokens/a")
	for _, replayed := range []bool{false, true} {
		balance, err := d.Client.Consume(ctx, tokens, 30, allot.Key("once"))
		Must(t, err)
		Equal(t, balance.Replayed, replayed)
		Equal(t, balance.Limit, allot.Limit{Limit: 100, Remaining: 70})
	}
	balance, err := d.Client.Free(ctx, tokens, 10)
	Must(t, err)
	Equal(t, balance.Available, 80)
	refused(t, errorOf(d.Client.Free(ctx, tokens, 21)), allot.ErrExceedsUsage)
	Equal(t, refused(t, errorOf(d.Client.Consume(ctx, tokens, 81)), allot.ErrExhausted).Available, 80)
	Equal(t, refused(t, errorOf(d.Client.Consume(ctx, tokens, 101)), allot.ErrNeverFits).RetryAfter < 0, true)
}

func TestPricedUsage(t *testing.T) {
	d := Start(t)
	usage := allot.PricedUsage{
		Budget: d.Client.Quota("spend/a"), Quantities: allot.Quantities{"in": 10, "out": 20}, Dimensions: large,
	}
	others := []allot.Demand{d.Client.Quota("tokens/a").Amount(30)}
	hold, err := d.Client.ReserveUsage(ctx, usage, others, allot.Key("k"))
	Must(t, err)
	for repeat := 0; repeat < 50; repeat++ { // a map's order changes, and the request's must not
		Must(t, errorOf(d.Client.ReserveUsage(ctx, usage, others, allot.Key("k"))))
	}
	d.Expect("spend/a", 0, 210_000)
	Must(t, hold.ProgressUsage(allot.Quantities{"in": 10}, 10))
	Must(t, hold.CommitUsage(allot.Quantities{"in": 10, "out": 2}, 12))
	d.Expect("spend/a", 30_000, 0)
	d.Expect("tokens/a", 12, 0)

	balance, err := d.Client.ConsumeUsage(ctx, usage)
	Must(t, err)
	Equal(t, balance.Available, 50_000_000-240_000)
	usage.Dimensions = allot.Dimensions{"model": "other"}
	Equal(t, refused(t, errorOf(d.Client.ConsumeUsage(ctx, usage)), allot.ErrUnpriced).Status.Name(), "unpriced")
}

func TestProgressIsCommittedByCloseAndExpiryIsCharged(t *testing.T) {
	d := Start(t)
	hold := reserve(t, d.Client, "tokens/a", 50, allot.TTL(time.Hour), allot.BindToProcess())
	Must(t, hold.Progress(7))
	hold.Close()
	d.ExpectSoon("tokens/a", 7, 0)

	hold = reserve(t, d.Client, "late", 50, allot.TTL(time.Nanosecond))
	d.ExpectSoon("late", 0, 0)
	Must(t, hold.Commit(9))
	Equal(t, hold.Charged(), true)
	d.ExpectSoon("late", 9, 0)
}

func TestUsersTextStaysOnePart(t *testing.T) {
	d := Start(t)
	quota := d.Client.QuotaFromParts("tokens", "a/*\n")
	Equal(t, quota.Name(), "tokens/a%2F%2A%0A")
	Must(t, errorOf(d.Client.Consume(ctx, quota, 1)))
	d.Expect("tokens/a", 0, 0)
}

func TestBadArgumentsAreInvalid(t *testing.T) {
	d := Start(t)
	client, tokens, budget := d.Client, d.Client.Quota("tokens/a"), d.Client.Quota("spend/a")
	nine, manyMeters, manyDimensions := []allot.Demand{}, allot.Quantities{}, allot.Dimensions{}
	for _, name := range strings.Split("abcdefghi", "") {
		nine = append(nine, client.Quota("tokens/"+name).Amount(1))
		manyMeters[name], manyDimensions[name] = 1, name
	}
	priced := func(quantities allot.Quantities, dimensions allot.Dimensions) error {
		usage := allot.PricedUsage{Budget: budget, Quantities: quantities, Dimensions: dimensions}
		return errorOf(client.ReserveUsage(ctx, usage, nil))
	}
	for index, err := range []error{
		errorOf(client.Reserve(ctx, nil, 1)),
		errorOf(client.Reserve(ctx, &allot.Quota{}, 1)),
		errorOf(client.Reserve(ctx, client.Quota("tokens/a\x00b"), 1)),
		errorOf(client.Reserve(ctx, client.QuotaFromParts("tokens", "a\x00b"), 1)),
		errorOf(client.Reserve(ctx, client.QuotaFromParts("tokens", strings.Repeat("a", 1<<20)), 1)),
		errorOf(client.Reserve(ctx, tokens, 1, allot.TTL(-time.Nanosecond))),
		errorOf(client.Reserve(ctx, tokens, 1, allot.Wait(-1))),
		errorOf(client.Reserve(ctx, tokens, 1, allot.Key(strings.Repeat("k", 1025)))),
		errorOf(client.ReserveMany(ctx, nil)),
		errorOf(client.ReserveMany(ctx, nine)),
		errorOf(client.Find(ctx, "")),
		errorOf(allot.QuotaName()),
		errorOf(allot.QuotaName(strings.Split("abcdefghi", "")...)),
		errorOf(allot.Connect(&allot.ConnectOptions{Socket: d.Socket + "\x00"})),
		priced(nil, large),
		priced(manyMeters, large),
		priced(allot.Quantities{"out": 1}, manyDimensions),
		priced(allot.Quantities{"out": 1}, allot.Dimensions{"model": "large\x00r"}),
	} {
		if !errors.Is(err, allot.ErrInvalid) {
			t.Errorf("case %d gave %v", index, err)
		}
	}
	unknown := refused(t, errorOf(client.Reserve(ctx, client.Quota("nothing"), 1)), allot.ErrUnknownQuota)
	Equal(t, len(unknown.Limits), 0)
	d.Expect("tokens", 0, 0)
}

func TestEachGoroutineGetsItsOwnMessage(t *testing.T) {
	folder := t.TempDir()
	inParallel(200, func(index int) {
		socket := fmt.Sprintf("%s/%d.sock", folder, index)
		_, err := allot.Connect(&allot.ConnectOptions{Socket: socket})
		if !errors.Is(err, allot.ErrUnavailable) || !strings.Contains(err.Error(), socket) {
			t.Errorf("%s gave %v", socket, err)
		}
	})()
}

func TestHoldsMoveBetweenThreadsAndHandlesOutliveTheCollector(t *testing.T) {
	d := Start(t)
	holds := make(chan *allot.Hold, 100)
	committers := inParallel(50, func(int) {
		for hold := range holds {
			inParallel(2, func(int) { Equal(t, hold.Commit(3), nil) })()
		}
	})
	inParallel(50, func(index int) {
		for round := 0; round < 100; round++ {
			hold, err := d.Client.Reserve(ctx, d.Client.QuotaFromParts("ample", "a"), 5, allot.TTL(time.Hour))
			if Equal(t, err, nil); err == nil {
				holds <- hold
			}
		}
		runtime.GC()
		Equal(t, d.Client.Sync(ctx), nil)
	})()
	close(holds)
	committers()
	d.Expect("ample/a", 15_000, 0)
}

func TestTheCacheForgetsNamesButTheirHandlesStayGood(t *testing.T) {
	d := Start(t)
	kept, busy := d.Client.Quota("tokens/a"), d.Client.Quota("tokens/b")
	for index := 0; index < 70_000; index++ {
		d.Client.Quota(fmt.Sprint("//", index))
		if d.Client.Quota("tokens/b") != busy {
			t.Fatal("a name in use was forgotten")
		}
	}
	runtime.GC()
	Equal(t, d.Client.Quota("tokens/a") == kept, false)
	Must(t, errorOf(d.Client.Consume(ctx, kept, 1)))
}

func TestAClientOutlastsItsDaemon(t *testing.T) {
	d := Start(t)
	tokens := d.Client.Quota("tokens/a")
	hold := reserve(t, d.Client, "tokens/a", 10, allot.TTL(time.Hour))
	Must(t, d.Client.Sync(ctx))
	d.Kill()
	Equal(t, refused(t, errorOf(d.Client.Reserve(ctx, tokens, 1)), allot.ErrUnavailable).Cause, "daemon_down")
	refused(t, d.Client.Sync(ctx), allot.ErrUnavailable)
	usage, err := d.Connect(allot.ConnectOptions{AllowStale: true}).Query(ctx, tokens)
	Must(t, err)
	Equal(t, usage.Stale, true)
	Must(t, hold.Commit(4))
	d.Run()
	Must(t, errorOf(d.Client.Consume(ctx, tokens, 1)))
	Must(t, d.Client.Sync(ctx))
	d.Expect("tokens/a", 5, 0)
}

func TestALossIsReportedOnceAndNotOnceAThread(t *testing.T) {
	d := Start(t)
	reserve(t, d.Client, "tokens/a", 1)
	Must(t, d.Client.Sync(ctx))
	d.Pause()
	reserve(t, d.Client, "tokens/a", 10, allot.Key("lost"))
	d.Kill()
	d.RemoveSegments()
	d.Run()
	refused(t, d.Client.Sync(ctx), allot.ErrUnavailable)
	inParallel(50, func(int) { Equal(t, d.Client.Sync(ctx), nil) })()
}

func TestClosingAClientInUseLeavesItsHoldsGood(t *testing.T) {
	d := Start(t)
	client := d.Connect(allot.ConnectOptions{})
	hold := reserve(t, client, "tokens/a", 10)
	users := inParallel(100, func(int) {
		for !errors.Is(errorOf(client.Consume(ctx, client.Quota("ample/a"), 1)), allot.ErrUnavailable) {
			runtime.Gosched()
		}
	})
	Eventually(t, func() bool { return d.Query("ample/a").Committed > 1000 })
	Must(t, client.Close())
	users()
	refused(t, client.Sync(ctx), allot.ErrUnavailable)
	refused(t, errorOf(client.Query(ctx, client.Quota("tokens/new"))), allot.ErrUnavailable)
	Must(t, hold.Commit(4))
	d.Expect("tokens/a", 4, 0)
}
