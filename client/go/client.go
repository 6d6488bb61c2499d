package allot

// #include <stdlib.h>
// #include "bridge.h"
import "C"

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// ConnectOptions are the options of Connect. Zero is always the default.
type ConnectOptions struct {
	Socket     string        // by default $ALLOT_SOCKET, or else the daemon's default
	Domain     string        // the trust domain; by default $ALLOT_DOMAIN, or else the user's own
	Patience   time.Duration // the longest sleep before ErrBusy; by default 2 s, and none if negative
	AllowStale bool          // with no daemon, query the segment that one left behind
	MaxWaiters int           // how many waiting calls may each have a thread; by default 256
}

// Client is a connection to the daemon. A program needs only one.
type Client struct {
	raw      *C.allot_client
	patience time.Duration
	closed   atomic.Bool
	closing  chan struct{}
	inUse    sync.RWMutex // read-locked by a thread that uses raw outside the thread limit
	once     sync.Once

	threads threadLimit
	quotas  quotaCache
	waiters waiters
	syncer  syncer
}

// Connect maps the daemon's shared memory, or returns ErrUnavailable if no daemon answers. The options may be
// nil. The client carries on by itself after the daemon has restarted.
func Connect(options *ConnectOptions) (*Client, error) {
	var asked ConnectOptions
	if options != nil {
		asked = *options
	}
	if asked.MaxWaiters < 0 {
		return nil, failure(ErrInvalid, "MaxWaiters is negative")
	}
	if asked.Patience == 0 {
		asked.Patience = 2 * time.Second
	}
	raw, err := connect(asked)
	if err != nil {
		return nil, err
	}
	client := &Client{raw: raw, patience: asked.Patience, closing: make(chan struct{})}
	client.threads.init()
	client.waiters.init(asked.MaxWaiters)
	return client, nil
}

func connect(asked ConnectOptions) (*C.allot_client, error) {
	if strings.Contains(asked.Socket+asked.Domain, "\x00") {
		return nil, failure(ErrInvalid, "the socket or domain has a NUL byte")
	}
	options := C.allot_connect_options{
		size:        C.sizeof_allot_connect_options,
		socket:      C.CString(asked.Socket),
		domain:      C.CString(asked.Domain),
		patience_ms: milliseconds(asked.Patience),
	}
	defer C.free(unsafe.Pointer(options.socket))
	defer C.free(unsafe.Pointer(options.domain))
	if asked.Patience < 0 {
		options.patience_ms = C.ALLOT_NO_PATIENCE
	}
	if asked.AllowStale {
		options.allow_stale = 1
	}
	var raw *C.allot_client
	var message [C.BRIDGE_MESSAGE_SIZE]C.char
	status := Status(C.bridge_connect(&options, &raw, &message[0]))
	return raw, failure(status, C.GoString(&message[0]))
}

// Close ends the client's waits, and returns once its calls have. Later calls get ErrUnavailable, but holds
// can still be committed. It always returns nil.
func (c *Client) Close() error {
	c.once.Do(func() {
		// Every user of raw reads this flag after it has entered, so it either sees it or is waited for.
		c.closed.Store(true)
		close(c.closing)
		c.threads.drain()
		c.inUse.Lock()
		defer c.inUse.Unlock()
		C.allot_disconnect(c.raw)
	})
	return nil
}

// Reserve holds the amount at every level of the quota's name, or at none. After an error nothing is held.
func (c *Client) Reserve(ctx context.Context, quota *Quota, amount uint64, options ...Option) (*Hold, error) {
	return c.ReserveMany(ctx, []Demand{{quota, amount}}, options...)
}

// ReserveMany holds up to 8 quotas, all or nothing.
func (c *Client) ReserveMany(ctx context.Context, demands []Demand, options ...Option) (*Hold, error) {
	call := newCall(C.BRIDGE_RESERVE)
	call.addDemands(demands)
	hold, err := c.runForHold(ctx, call, options)
	runtime.KeepAlive(demands)
	return hold, err
}

// ReserveUsage holds the price of the usage on its budget, and with it the others, which may be nil. The
// budget, the meters and the others may be 8 in all.
func (c *Client) ReserveUsage(
	ctx context.Context, usage PricedUsage, others []Demand, options ...Option,
) (*Hold, error) {
	call := newCall(C.BRIDGE_RESERVE)
	call.setUsage(usage)
	call.addDemands(others)
	hold, err := c.runForHold(ctx, call, options)
	runtime.KeepAlive(usage.Budget)
	runtime.KeepAlive(others)
	return hold, err
}

// Consume spends the amount at once, with no hold. After an error nothing is spent.
func (c *Client) Consume(ctx context.Context, quota *Quota, amount uint64, options ...Option) (Balance, error) {
	call := newCall(C.BRIDGE_CONSUME)
	call.addDemand(quota, amount)
	return c.runForBalance(ctx, call, quota, options)
}

// ConsumeUsage spends the price of the usage at once.
func (c *Client) ConsumeUsage(ctx context.Context, usage PricedUsage, options ...Option) (Balance, error) {
	call := newCall(C.BRIDGE_CONSUME)
	call.setUsage(usage)
	return c.runForBalance(ctx, call, usage.Budget, options)
}

// Free gives committed capacity back, and returns once that is on disk. Of the options, only Key applies.
func (c *Client) Free(ctx context.Context, quota *Quota, amount uint64, options ...Option) (Balance, error) {
	call := newCall(C.BRIDGE_FREE)
	call.addDemand(quota, amount)
	return c.runForBalance(ctx, call, quota, options)
}

// Find returns the reservation with this id, held or ended, whichever process made it.
func (c *Client) Find(ctx context.Context, id string) (*Hold, error) {
	call := newCall(C.BRIDGE_FIND)
	call.raw.request.key, call.raw.request.key_size = call.addString(id), C.size_t(len(id))
	return c.runForHold(ctx, call, nil)
}

// FindByKey returns the reservation that was made with this key and this first quota.
func (c *Client) FindByKey(ctx context.Context, first *Quota, key string) (*Hold, error) {
	call := newCall(C.BRIDGE_FIND_BY_KEY)
	call.addDemand(first, 0)
	call.raw.request.count = 0 // a hold that was found has no limits
	call.setKey(key)
	hold, err := c.runForHold(ctx, call, nil)
	runtime.KeepAlive(first)
	return hold, err
}

// Query reads how a quota stands.
func (c *Client) Query(ctx context.Context, quota *Quota) (Usage, error) {
	call := newCall(C.BRIDGE_QUERY)
	defer call.recycle()
	call.addDemand(quota, 0)
	err := c.run(ctx, call)
	runtime.KeepAlive(quota)
	if err != nil {
		return Usage{}, err
	}
	raw := &call.raw.usage
	return Usage{
		Limit:       uint64(raw.limit),
		Committed:   uint64(raw.committed),
		Reserved:    uint64(raw.reserved),
		Available:   uint64(raw.available),
		Version:     uint64(raw.version),
		UpdatedAt:   timeOf(raw.updated_at_ms),
		ResetsAt:    timeOf(raw.resets_at_ms),
		AsOf:        timeOf(raw.as_of_ms),
		MeteredAsOf: timeOf(raw.metered_as_of_ms),
		QueueLength: int(raw.queue_length),
		Stale:       raw.stale != 0,
	}, nil
}

func (c *Client) runForHold(ctx context.Context, call *call, options []Option) (*Hold, error) {
	defer call.recycle()
	call.setOptions(options)
	if err := c.run(ctx, call); err != nil {
		return nil, err
	}
	return newHold(&c.threads, call), nil
}

func (c *Client) runForBalance(ctx context.Context, call *call, quota *Quota, options []Option) (Balance, error) {
	defer call.recycle()
	call.setOptions(options)
	err := c.run(ctx, call)
	runtime.KeepAlive(quota)
	if err != nil {
		return Balance{}, err
	}
	return call.balance(), nil
}

// run tries first without waiting, so that only a call that finds no room pays for a thread.
func (c *Client) run(ctx context.Context, call *call) error {
	if call.err != nil {
		return call.err
	}
	status, err := c.try(ctx, call)
	if status == ErrExhausted && call.wait > 0 {
		status, err = c.await(ctx, call)
	}
	if err != nil {
		return err
	}
	return call.refusal(status)
}

// try returns the library's status, or an error if the call did not get that far.
func (c *Client) try(ctx context.Context, call *call) (Status, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	direct := c.threads.tryEnter()
	if !direct {
		if err := c.threads.enterOverflow(ctx, c.patience); err != nil {
			return 0, err
		}
	}
	defer c.threads.leave(direct)
	return c.cross(call)
}

// cross needs its caller to be within the thread limit, or to hold inUse.
func (c *Client) cross(call *call) (Status, error) {
	if c.closed.Load() {
		return 0, closedError()
	}
	return Status(C.bridge_on_client(C.uintptr_t(uintptr(unsafe.Pointer(c.raw))), &call.raw, call.textPointer())), nil
}
