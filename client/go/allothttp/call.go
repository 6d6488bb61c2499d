package allothttp

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	allot "example.com/allot/client/go"
)

// Call is a handler's side of its request's hold. Its methods are those of allot.Hold, and any goroutine may
// use them until the handler returns.
type Call struct {
	hold  *allot.Hold
	meter string // one of the meters, if the call is priced

	mutex    sync.Mutex
	renewal  *time.Timer
	ended    bool
	progress progress
	overran  bool // the handler reported more than was held
}

type callKey struct{}

// FromContext returns the Call of the innermost Limiter. Outside any it returns nil, whose methods give
// allot.ErrInvalid.
func FromContext(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// Progress says how much is used so far. That much is committed if the handler ends without a commit.
func (c *Call) Progress(amounts ...uint64) error {
	return c.report(func() error { return c.noteProgress(c.hold.Progress(amounts...), nil, amounts) })
}

// ProgressUsage is Progress for a priced call.
func (c *Call) ProgressUsage(used allot.Quantities, others ...uint64) error {
	return c.report(func() error { return c.noteProgress(c.hold.ProgressUsage(used, others...), used, others) })
}

// Commit spends the amounts, in the order of the estimate's demands, and gives the rest back.
func (c *Call) Commit(amounts ...uint64) error {
	return c.report(func() error { return c.noteEnd(c.hold.Commit(amounts...)) })
}

// CommitUsage is Commit for a priced call. With no others, the estimate's demands are spent whole.
func (c *Call) CommitUsage(used allot.Quantities, others ...uint64) error {
	return c.report(func() error { return c.noteEnd(c.hold.CommitUsage(used, others...)) })
}

// Release gives the whole estimate back.
func (c *Call) Release() error {
	return c.report(func() error { return c.noteEnd(c.hold.Release()) })
}

// ID is the reservation's id.
func (c *Call) ID() string {
	if c == nil {
		return ""
	}
	return c.hold.ID()
}

func (c *Call) report(operation func() error) error {
	if c == nil {
		return &allot.Error{Status: allot.ErrInvalid, RetryAfter: -1, Message: "no Limiter wraps this handler"}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	err := operation()
	c.overran = c.overran || errors.Is(err, allot.ErrExceedsHold)
	return err
}

func (c *Call) noteProgress(err error, quantities allot.Quantities, amounts []uint64) error {
	if err == nil {
		c.progress.add(quantities, amounts)
	}
	return err
}

func (c *Call) noteEnd(err error) error {
	c.ended = c.ended || err == nil
	return err
}

// keepAlive extends the hold until it ends, and calls lost if it has expired all the same.
func (c *Call) keepAlive(ttl time.Duration, lost func(error)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.renewal = time.AfterFunc(ttl/3, func() {
		if err := c.renew(ttl); err != nil {
			lost(err)
		}
	})
}

func (c *Call) renew(ttl time.Duration) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.ended {
		return nil
	}
	err := c.hold.Extend(ttl)
	switch {
	case errors.Is(err, allot.ErrExpired):
		return err
	case endedElsewhere(err):
		c.ended = true
	default: // also after ErrBusy or ErrUnavailable, which may pass before the deadline
		c.renewal.Reset(ttl / 3)
	}
	return nil
}

// endedElsewhere is true where the handler gave the id to a worker, which has ended the hold.
func endedElsewhere(err error) bool {
	return errors.Is(err, allot.ErrAlreadyCommitted) || errors.Is(err, allot.ErrAlreadyReleased)
}

type outcome int

const (
	served   outcome = iota // the caller got an answer, or the start of one
	unserved                // by the caller's own doing: a 4xx, or it left first
	failed                  // by the server's: a 5xx, or a panic
)

// outcomeOf takes a status of 0 for a response that has not begun.
func outcomeOf(status int, returned, callerLeft bool) outcome {
	switch {
	case status != 0 && status < http.StatusBadRequest:
		return served
	// A proxy answers 502 when its caller hangs up, and that must be no way around a limit.
	case callerLeft || status != 0 && status < http.StatusInternalServerError:
		return unserved
	case status == 0 && returned:
		return served
	default:
		return failed
	}
}

// settle ends a hold that the handler has not.
func (c *Call) settle(how outcome) (err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	defer c.hold.Close()
	if c.renewal != nil {
		c.renewal.Stop()
	}
	switch {
	case c.ended:
	case c.overran:
		err = c.hold.Commit()
	case c.progress.reported:
		err = c.progress.commit(c.hold)
	case how == failed:
		err = c.hold.Release()
	case how == unserved && c.meter != "":
		err = c.hold.CommitUsage(allot.Quantities{c.meter: 0})
	default:
		err = c.hold.Commit()
	}
	c.ended = true
	if endedElsewhere(err) {
		return nil
	}
	return err
}
