package allot

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
	"time"
	"unsafe"
)

// waiters shares out the threads on which calls wait. A place in the daemon's queue is part of a thread's
// journal, so it takes a thread. Calls for the same names form a line, in order of arrival, and only those at
// its front compete for threads. That way one tenant's crowd cannot take them all.
type waiters struct {
	threads   chan struct{}
	frontSize int
	mutex     sync.Mutex
	lines     map[uint64]*line
}

type line struct {
	names   uint64
	front   chan struct{}
	members int
}

func (w *waiters) init(maxThreads int) {
	if maxThreads == 0 {
		maxThreads = 256
	}
	w.threads = make(chan struct{}, maxThreads)
	w.frontSize = (maxThreads + 7) / 8
	w.lines = map[uint64]*line{}
}

func (w *waiters) join(names uint64) *line {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	joined := w.lines[names]
	if joined == nil {
		joined = &line{names: names, front: make(chan struct{}, w.frontSize)}
		w.lines[names] = joined
	}
	joined.members++
	return joined
}

func (w *waiters) leave(joined *line) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if joined.members--; joined.members == 0 {
		delete(w.lines, joined.names)
	}
}

// await is try for a call that has found no room, and may wait for it.
func (c *Client) await(ctx context.Context, call *call) (Status, error) {
	start := time.Now()
	timeUp := time.NewTimer(call.wait)
	defer timeUp.Stop()
	line := c.waiters.join(call.names)
	defer c.waiters.leave(line)
	select {
	case line.front <- struct{}{}:
		defer func() { <-line.front }()
	case <-timeUp.C:
		return c.try(ctx, call)
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-c.closing:
		return 0, closedError()
	}

	// Other lines may keep every thread for long, so a call that has none looks for room now and then.
	const longestPause = 250 * time.Millisecond
	pause := 4 * time.Millisecond
	poll := time.NewTimer(pause)
	defer poll.Stop()
	for threads := c.waiters.threads; ; {
		select {
		case threads <- struct{}{}:
			status, err := c.awaitOnThread(ctx, call, call.wait-time.Since(start))
			<-threads
			if status != ErrTableFull {
				return status, err
			}
			threads = nil // the daemon may only lack a journal for one more thread
		case <-poll.C:
			if status, err := c.try(ctx, call); status != ErrExhausted {
				return status, err
			}
			if pause *= 2; pause > longestPause {
				pause = longestPause
			}
			poll.Reset(pause)
		case <-timeUp.C:
			return c.try(ctx, call)
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-c.closing:
			return 0, closedError()
		}
	}
}

// awaitOnThread waits in the daemon's queue. A grant that comes in the moment that the context ends is
// returned: a consume cannot be undone, and a release would use up the call's key.
func (c *Client) awaitOnThread(ctx context.Context, call *call, left time.Duration) (status Status, err error) {
	var stop *C.allot_stop
	if status = Status(C.allot_stop_open(&stop)); status != 0 {
		return 0, failure(status, "there is no memory for a wait")
	}
	defer C.allot_stop_close(stop)
	request := &call.raw.request
	request.stop = C.uintptr_t(uintptr(unsafe.Pointer(stop)))
	if left > 0 {
		request.wait_ms = milliseconds(left)
	}
	defer func() { request.stop, request.wait_ms = 0, 0 }()

	done := make(chan struct{})
	goOnOwnThread(func() {
		defer close(done)
		c.inUse.RLock()
		defer c.inUse.RUnlock()
		status, err = c.cross(call)
	})
	var reason error
	select {
	case <-done:
		return status, err
	case <-ctx.Done():
		reason = ctx.Err()
	case <-c.closing:
		reason = closedError()
	}
	C.allot_stop_request(stop)
	<-done
	if status == 0 && err == nil {
		return 0, nil
	}
	return 0, reason
}
