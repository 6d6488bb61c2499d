package allot

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
)

// syncer runs all of a client's syncs on one thread, and those that come together share one. The library
// reports a loss once to each thread, which would mean at random to goroutines.
type syncer struct {
	once     sync.Once
	requests chan syncRequest
}

type syncRequest struct {
	answer chan Status     // unbuffered, so that a send shows that the answer was heard
	gone   <-chan struct{} // closed once nobody listens
}

// Sync returns nil once every earlier operation of this client, in any goroutine, is on disk. It gives
// ErrUnavailable if the daemon is down, has lost operations, or takes more than 30 seconds.
func (c *Client) Sync(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.syncer.once.Do(func() {
		c.syncer.requests = make(chan syncRequest)
		goOnOwnThread(c.serveSyncs)
	})
	request := syncRequest{make(chan Status), ctx.Done()}
	select {
	case c.syncer.requests <- request:
	case <-ctx.Done():
		return ctx.Err()
	case <-c.closing:
		return closedError()
	}
	select {
	case status := <-request.answer:
		return failure(status, "")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) serveSyncs() {
	var unheardLoss Status
	for batch := c.nextSyncs(); batch != nil; batch = c.nextSyncs() {
		if unheardLoss != 0 {
			if answerSyncs(batch, unheardLoss) {
				unheardLoss = 0
			}
			continue
		}
		// A failure that does not repeat may have been the one report of a loss, so somebody must hear it.
		if status := c.syncNow(); !answerSyncs(batch, status) && status != 0 && c.syncNow() == 0 {
			unheardLoss = status
		}
	}
}

// nextSyncs returns all the requests that are waiting, or nil once the client is closed.
func (c *Client) nextSyncs() (batch []syncRequest) {
	select {
	case request := <-c.syncer.requests:
		batch = append(batch, request)
	case <-c.closing:
		return nil
	}
	for {
		select {
		case request := <-c.syncer.requests:
			batch = append(batch, request)
		default:
			return batch
		}
	}
}

func answerSyncs(batch []syncRequest, status Status) (heard bool) {
	for _, request := range batch {
		select {
		case request.answer <- status:
			heard = true
		case <-request.gone:
		}
	}
	return heard
}

func (c *Client) syncNow() Status {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	if c.closed.Load() {
		return ErrUnavailable
	}
	return Status(C.allot_sync(c.raw, 0))
}
