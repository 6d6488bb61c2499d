package allot

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// threadLimit bounds the goroutines that are inside the library at once. One that sleeps there, as all do
// while the daemon stalls, takes an OS thread and with it a journal, and Go aborts at 10,000 threads.
//
// The first callers pay one atomic addition. As many again get in through a channel, where the rest queue.
type threadLimit struct {
	size     int32
	overflow chan struct{}
	_        [64]byte // the counter changes at every call, so it has a cache line to itself
	direct   atomic.Int32
	_        [64]byte
}

func (l *threadLimit) init() {
	l.size = int32(16 + runtime.GOMAXPROCS(0))
	l.overflow = make(chan struct{}, l.size)
}

func (l *threadLimit) tryEnter() bool {
	if l.direct.Add(1) <= l.size {
		return true
	}
	l.direct.Add(-1)
	return false
}

// enter takes as long as it must, for calls that may not be lost. Give its result to leave.
func (l *threadLimit) enter() (direct bool) {
	if l.tryEnter() {
		return true
	}
	l.overflow <- struct{}{}
	return false
}

// enterOverflow is for a caller whose tryEnter failed, and who can be told to give up.
func (l *threadLimit) enterOverflow(ctx context.Context, patience time.Duration) error {
	select {
	case l.overflow <- struct{}{}:
		return nil
	default:
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case l.overflow <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return failure(ErrBusy, "too many calls are waiting for the daemon")
	}
}

func (l *threadLimit) leave(direct bool) {
	if direct {
		l.direct.Add(-1)
	} else {
		<-l.overflow
	}
}

// drain returns once all who were inside at its start have left.
func (l *threadLimit) drain() {
	for l.direct.Load() != 0 {
		time.Sleep(time.Millisecond)
	}
	for taken := int32(0); taken < l.size; taken++ {
		l.overflow <- struct{}{}
	}
	for taken := int32(0); taken < l.size; taken++ {
		<-l.overflow
	}
}

// goOnOwnThread runs work on a thread that ends with it, which gives the thread's journal back. Go would
// keep an ordinary thread for good.
func goOnOwnThread(work func()) {
	go func() {
		runtime.LockOSThread()
		work()
	}()
}
