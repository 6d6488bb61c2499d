package allot_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"testing"
	"time"

	allot "example.com/allot/client/go"
	. "example.com/allot/client/go/internal/testdaemon"
)

var forever = allot.Wait(math.MaxInt64)

func threadCount(t *testing.T) int {
	threads, err := os.ReadDir("/proc/self/task")
	Must(t, err)
	return len(threads)
}

func TestAWaitEndsWithItsContextItsTimeOrItsClient(t *testing.T) {
	d := Start(t)
	client := d.Connect(allot.ConnectOptions{MaxWaiters: 16})
	jobs := client.Quota("jobs/a")
	hold := reserve(t, client, "jobs/a", 1, allot.TTL(time.Hour))

	cancellable, cancel := context.WithCancel(ctx)
	wait := inParallel(10, func(int) {
		Equal(t, errorOf(client.Reserve(cancellable, jobs, 1, forever)), context.Canceled)
	})
	d.AwaitQueue("jobs/a", 2)
	refused(t, errorOf(client.Reserve(ctx, jobs, 1, allot.Wait(10*time.Millisecond))), allot.ErrExhausted)
	cancel()
	wait()
	d.AwaitQueue("jobs/a", 0)
	Equal(t, errorOf(client.Consume(cancellable, client.Quota("tokens/a"), 1)), context.Canceled)

	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	Equal(t, errorOf(client.Reserve(brief, jobs, 1, forever)), context.DeadlineExceeded)
	refused(t, errorOf(client.Reserve(ctx, jobs, 1, allot.Wait(20*time.Millisecond))), allot.ErrExhausted)
	d.AwaitQueue("jobs/a", 0)

	wait = inParallel(10, func(int) {
		Equal(t, errors.Is(errorOf(client.Reserve(ctx, jobs, 1, forever)), allot.ErrUnavailable), true)
	})
	d.AwaitQueue("jobs/a", 2)
	client.Close()
	wait()
	Must(t, hold.Release())
	d.Expect("jobs/a", 0, 0)
	d.Expect("tokens/a", 0, 0)
}

func TestACancelThatRacesAGrantLeavesNothingHeld(t *testing.T) {
	d := Start(t)
	jobs := d.Client.Quota("jobs/a")
	for round := 0; round < 100; round++ {
		hold := reserve(t, d.Client, "jobs/a", 1, forever)
		cancellable, cancel := context.WithCancel(ctx)
		wait := inParallel(1, func(int) {
			if granted, err := d.Client.Reserve(cancellable, jobs, 1, forever); err == nil {
				granted.Close()
			}
		})
		time.Sleep(time.Millisecond)
		hold.Close()
		time.Sleep(time.Duration(round) * 5 * time.Microsecond)
		cancel()
		wait()
		d.Expect("jobs/a", 0, 0)
	}
}

func TestThousandsWaitOnFewThreadsAndHoldUpNoOtherName(t *testing.T) {
	const count = 5000 // Go 1.19's race detector allows 8,128 goroutines
	d := Start(t)
	shared := d.Client.Quota("ample/a")
	all := d.Query("ample/a").Limit
	blocker := reserve(t, d.Client, "ample/a", all, allot.TTL(time.Hour))
	before := threadCount(t)
	var started atomic.Int32
	wait := inParallel(count, func(int) {
		started.Add(1)
		Equal(t, errorOf(d.Client.Consume(ctx, shared, 1, forever)), nil)
	})
	Eventually(t, func() bool { return started.Load() == count })
	d.AwaitQueue("ample/a", 32)

	other := reserve(t, d.Client, "jobs/b", 1)
	waitForOther := inParallel(1, func(int) {
		Equal(t, errorOf(d.Client.Reserve(ctx, d.Client.Quota("jobs/b"), 1, forever)), nil)
	})
	d.AwaitQueue("jobs/b", 1)
	other.Close()
	waitForOther()
	Equal(t, threadCount(t)-before < 1000, true)

	blocker.Close()
	wait()
	d.Expect("ample/a", count, 0)
}

func TestAWaiterWithNoThreadStillFindsRoom(t *testing.T) {
	d := Start(t)
	client := d.Connect(allot.ConnectOptions{MaxWaiters: 1})
	waitFor := func(name string) func() {
		return inParallel(1, func(int) { Equal(t, errorOf(client.Reserve(ctx, client.Quota(name), 1, forever)), nil) })
	}
	first := reserve(t, client, "jobs/a", 1, allot.TTL(time.Hour))
	waitForFirst := waitFor("jobs/a")
	d.AwaitQueue("jobs/a", 1)
	reserve(t, client, "jobs/b", 1, allot.TTL(100*time.Millisecond))
	waitFor("jobs/b")()
	first.Close()
	waitForFirst()
}

func TestWaitersNeverOversell(t *testing.T) {
	d := Start(t)
	var running atomic.Int32
	inParallel(200, func(int) {
		hold, err := d.Client.Reserve(ctx, d.Client.Quota("jobs/a"), 1, forever)
		defer hold.Close()
		Equal(t, err, nil)
		Equal(t, running.Add(1), 1)
		time.Sleep(100 * time.Microsecond)
		running.Add(-1)
	})()
	d.Expect("jobs/a", 0, 0)
}

func TestAFrozenDaemonTakesFewThreads(t *testing.T) {
	const count = 3000
	d := Start(t)
	quotas := make([]*allot.Quota, count)
	for index := range quotas {
		quotas[index] = d.Client.Quota(fmt.Sprint("ample/", index))
	}
	before := threadCount(t)
	d.Pause()
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	// A free and a sync each need an answer from the daemon.
	wait := inParallel(count, func(index int) {
		if index%2 == 0 {
			_, _ = d.Client.Free(brief, quotas[index], 1)
		} else {
			Equal(t, d.Client.Sync(brief) != nil, true)
		}
	})
	<-brief.Done()
	Equal(t, threadCount(t)-before < 1000, true)
	d.Resume()
	wait()
	Eventually(t, func() bool { return d.Client.Sync(ctx) == nil })
}
