package allot

// #include "bridge.h"
import "C"

import (
	"sync"
	"time"
)

// Hold is a reservation. Defer its Close as soon as you have it. One that is forgotten stands until it expires.
type Hold struct {
	threads *threadLimit
	limits  []C.allot_limit
	mutex   sync.Mutex // the library lets one thread at a time use a hold
	raw     C.allot_hold
	done    bool             // Close has nothing to do
	room    [3]C.allot_limit // for the usual limits, so that a reserve allocates once
}

func newHold(threads *threadLimit, call *call) *Hold {
	hold := &Hold{threads: threads, raw: call.raw.hold}
	hold.limits = append(hold.room[:0], call.limits()...)
	return hold
}

// Commit spends the amounts, which follow the order of the reserve's quotas, and gives the rest back. With
// no amounts it spends the whole hold. ErrExceedsHold leaves the hold standing.
func (h *Hold) Commit(amounts ...uint64) error {
	return h.report(newCall(C.BRIDGE_COMMIT), amounts)
}

// CommitUsage commits a hold of ReserveUsage at the price of what was really used. A meter that is left out
// counts as zero. With no others, the reserve's other quotas are spent whole.
func (h *Hold) CommitUsage(used Quantities, others ...uint64) error {
	call := newCall(C.BRIDGE_COMMIT)
	call.setQuantities(used)
	return h.report(call, others)
}

// Progress says how much is used so far. If the hold expires or is closed, that much is committed.
func (h *Hold) Progress(amounts ...uint64) error {
	return h.report(newCall(C.BRIDGE_PROGRESS), amounts)
}

// ProgressUsage is Progress for a hold of ReserveUsage.
func (h *Hold) ProgressUsage(used Quantities, others ...uint64) error {
	call := newCall(C.BRIDGE_PROGRESS)
	call.setQuantities(used)
	return h.report(call, others)
}

func (h *Hold) report(call *call, amounts []uint64) error {
	defer call.recycle()
	for _, amount := range amounts {
		call.addAmount(amount)
	}
	if call.err != nil {
		return call.err
	}
	defer h.leave(h.enter())
	status := Status(C.bridge_on_hold(&h.raw, &call.raw, call.textPointer()))
	h.done = h.done || status == 0 && call.raw.request.operation == C.BRIDGE_COMMIT
	return failure(status, "")
}

// Release gives the whole hold back, even after Progress.
func (h *Hold) Release() error {
	defer h.leave(h.enter())
	status := Status(C.allot_release(&h.raw))
	h.done = h.done || status == 0
	return failure(status, "")
}

// Extend moves the deadline to ttl from now.
func (h *Hold) Extend(ttl time.Duration) error {
	defer h.leave(h.enter())
	return failure(Status(C.allot_extend(&h.raw, milliseconds(ttl))), "")
}

// Close does nothing after a Commit, Release or Detach. Otherwise it releases the hold, or has the daemon
// commit its progress, and the Hold can no longer be used. A reservation that was found or replayed is left
// standing. Close always returns nil, and a nil Hold may be closed.
func (h *Hold) Close() error {
	if h == nil {
		return nil
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.done {
		h.done = true
		defer h.threads.leave(h.threads.enter())
		C.allot_drop(&h.raw)
	}
	return nil
}

// Detach leaves the reservation standing in spite of Close, and returns its id for whoever will end it.
func (h *Hold) Detach() string {
	h.mutex.Lock()
	h.done = true
	h.mutex.Unlock()
	return h.ID()
}

func (h *Hold) enter() (direct bool) {
	h.mutex.Lock()
	return h.threads.enter()
}

func (h *Hold) leave(direct bool) {
	h.threads.leave(direct)
	h.mutex.Unlock()
}

// ID names the reservation to Find, in any process.
func (h *Hold) ID() string {
	var id [C.ALLOT_ID_SIZE]C.char
	h.mutex.Lock()
	defer h.mutex.Unlock()
	C.allot_hold_id(&h.raw, &id[0])
	return C.GoString(&id[0])
}

// Limits has one Limit for each name of the reserve, as it stood then. A hold that was found has none.
func (h *Hold) Limits() []Limit { return limitsOf(h.limits) }

// Available is the least that any level of the first name had left after the reserve.
func (h *Hold) Available() uint64 {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return uint64(C.allot_hold_available(&h.raw))
}

// Version is the first name's version after the reserve.
func (h *Hold) Version() uint64 {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return uint64(C.allot_hold_version(&h.raw))
}

// ExpiresAt is the hold's deadline.
func (h *Hold) ExpiresAt() time.Time {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return timeOf(C.allot_hold_expires_at_ms(&h.raw))
}

// State is how the reservation stood at the last call on this Hold.
func (h *Hold) State() State {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return State(C.allot_hold_state(&h.raw))
}

// Replayed reports whether the key had been used, so that this is the first call's reservation.
func (h *Hold) Replayed() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return bool(C.allot_hold_replayed(&h.raw))
}

// Charged reports whether the commit came after the hold had expired, and was taken all the same.
func (h *Hold) Charged() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return bool(C.allot_hold_charged(&h.raw))
}
