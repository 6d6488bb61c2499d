// Gateway calls a second, from Go: Allot beside go-redis with Lua scripts.
//
//	cd bench/go && go run . [-size FACTOR]
//
// It needs allotd and redis-server on the PATH. The workload is that of bench/speed: each call commits the
// oldest of 1,000 holds, and reserves tokens, a rate and a concurrency for one of 10,000 tenants. Both sides
// keep a log on disk, and sync it at the end. It exits with 1 if, from one goroutine, Allot is not 30 times as
// fast. The rows with many goroutines show what Redis gains when its round trips overlap.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand"
	"os"
	"os/exec"
	"sort"
	"sync"
	"syscall"
	"time"
)

const (
	target     = 30
	rounds     = 5
	estimate   = 4096
	tenants    = 10_000
	inFlight   = 1000
	limit      = 100_000_000_000_000
	rate       = 100_000_000
	goroutines = 50
)

var ctx = context.Background()

type draw struct {
	tenant int
	used   uint64
}

// side is one way to run the workload. H is its hold.
type side[H any] struct {
	reserve func(tenant int) (H, error)
	commit  func(hold H, used uint64) error
	sync    func() error
	total   func() (uint64, error)
}

// rates are calls a second, from one goroutine and from many.
type rates struct{ one, many float64 }

func main() {
	size := flag.Float64("size", 1, "multiplies the number of calls")
	flag.Parse()
	if err := compare(*size); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare(size float64) error {
	parent := os.Getenv("TMPDIR")
	if parent == "" {
		parent = "/var/tmp" // on a disk, as /tmp may not be
	}
	folder, err := os.MkdirTemp(parent, "allot-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	ours, err := measureAllot(folder, int(1_000_000*size))
	if err != nil {
		return err
	}
	theirs, err := measureRedis(folder, int(20_000*size))
	if err != nil {
		return err
	}
	fmt.Printf("Allot is %.0f times as fast, and %.0f times with %d goroutines; the target is %d.\n",
		ours.one/theirs.one, ours.many/theirs.many, goroutines, target)
	if ours.one < target*theirs.one {
		return fmt.Errorf("the target is missed")
	}
	return nil
}

// drawCalls gives the k-th most popular tenant 1/k of the first one's calls.
func drawCalls(count int) []draw {
	source := rand.New(rand.NewSource(1))
	byRank := source.Perm(tenants)
	sums, sum := make([]float64, tenants), 0.0
	for rank := range sums {
		sum += 1 / float64(rank+1)
		sums[rank] = sum
	}
	draws := make([]draw, count)
	for index := range draws {
		draws[index] = draw{byRank[sort.SearchFloat64s(sums, source.Float64()*sum)], uint64(source.Intn(estimate))}
	}
	return draws
}

// startServer returns once connect succeeds.
func startServer(connect func() error, name string, arguments ...string) (stop func(), err error) {
	process := exec.Command(name, arguments...)
	if err := process.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		_ = process.Process.Signal(syscall.SIGTERM)
		_ = process.Wait()
	}
	for start := time.Now(); time.Since(start) < 30*time.Second; time.Sleep(20 * time.Millisecond) {
		if err = connect(); err == nil {
			return stop, nil
		}
	}
	stop()
	return nil, fmt.Errorf("%s did not start: %w", name, err)
}

func (s side[H]) measureBoth(name string, calls int) (result rates, err error) {
	if result.one, err = s.measure(name, calls, 1); err == nil {
		result.many, err = s.measure(fmt.Sprintf("%s, %d goroutines", name, goroutines), calls, goroutines)
	}
	return result, err
}

// measure returns the median of the rounds.
func (s side[H]) measure(name string, calls, workers int) (_ float64, err error) {
	holds := make([]H, inFlight)
	for index, each := range drawCalls(inFlight) {
		if holds[index], err = s.reserve(each.tenant); err != nil {
			return 0, err
		}
	}
	draws := drawCalls(int(math.Max(float64(calls), inFlight)))
	var wanted uint64
	for _, each := range draws {
		wanted += each.used
	}
	var found [rounds]float64
	for round := range found {
		before, err := s.total()
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := s.runRound(holds, draws, workers); err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
		found[round] = float64(len(draws)) / time.Since(start).Seconds()
		if after, err := s.total(); err != nil || after-before != wanted {
			return 0, fmt.Errorf("%s: the total is wrong (%v)", name, err)
		}
	}
	sort.Float64s(found[:])
	fmt.Printf("%-34s %10.0f calls/s  (%.0f to %.0f)\n", name, found[rounds/2], found[0], found[rounds-1])
	for _, hold := range holds {
		if err := s.commit(hold, 0); err != nil {
			return 0, err
		}
	}
	return found[rounds/2], nil
}

func (s side[H]) runRound(holds []H, draws []draw, workers int) error {
	faults := make([]error, workers)
	var group sync.WaitGroup
	for worker := range faults {
		group.Add(1)
		go func(worker int) {
			defer group.Done()
			faults[worker] = s.work(share(holds, worker, workers), share(draws, worker, workers))
		}(worker)
	}
	group.Wait()
	for _, err := range faults {
		if err != nil {
			return err
		}
	}
	return s.sync()
}

func share[T any](all []T, index, count int) []T {
	return all[len(all)*index/count : len(all)*(index+1)/count]
}

func (s side[H]) work(holds []H, draws []draw) (err error) {
	oldest := 0
	for _, each := range draws {
		if err = s.commit(holds[oldest], each.used); err != nil {
			return err
		}
		if holds[oldest], err = s.reserve(each.tenant); err != nil {
			return err
		}
		if oldest++; oldest == len(holds) {
			oldest = 0
		}
	}
	return nil
}
