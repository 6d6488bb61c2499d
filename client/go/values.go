package allot

// #include "bridge.h"
import "C"

import (
	"math"
	"time"
)

// Demand is an amount of one quota.
type Demand struct {
	Quota  *Quota
	Amount uint64
}

// Quantities gives an amount for each meter, such as "output_tokens".
type Quantities map[string]uint64

// Dimensions choose among a meter's prices, as "model": "large" does.
type Dimensions map[string]string

// PricedUsage is usage that is charged to a tenant's budget at its price.
type PricedUsage struct {
	Budget     *Quota
	Quantities Quantities
	Dimensions Dimensions
}

// Limit is where one name of a call stands, at the level of its path that has the least left.
type Limit struct {
	Limit     uint64 // a rate's burst
	Remaining uint64
	ResetsAt  time.Time // the end of its window, or when its bucket is full again; zero with neither
}

// Balance is what a Consume or a Free left.
type Balance struct {
	Available uint64
	Version   uint64
	Replayed  bool  // the key had been used, so nothing changed
	Limit     Limit // zero after a Free
}

// Usage is the answer to a Query. A time that is not known is zero.
type Usage struct {
	Limit       uint64 // a rate's burst
	Committed   uint64
	Reserved    uint64
	Available   uint64 // the least along the path
	Version     uint64
	UpdatedAt   time.Time
	ResetsAt    time.Time
	AsOf        time.Time // the daemon's last sign of life
	MeteredAsOf time.Time // every usage event that was accepted before this is counted
	QueueLength int
	Stale       bool // no daemon is alive, so holds are not expiring and windows are not turning
}

// State is how a reservation stands.
type State int

// The values are those of allot_state.
const (
	Held State = iota
	Committed
	Released
	Expired
)

func (s State) String() string { return C.GoString(C.allot_state_name(C.allot_state(s))) }

// Version is the release of liballot, such as "0.1.0".
func Version() string { return C.GoString(C.allot_version()) }

func limitOf(raw C.allot_limit) Limit {
	return Limit{uint64(raw.limit), uint64(raw.remaining), timeOf(raw.resets_at_ms)}
}

func limitsOf(raw []C.allot_limit) []Limit {
	limits := make([]Limit, len(raw))
	for index := range raw {
		limits[index] = limitOf(raw[index])
	}
	return limits
}

func timeOf(ms C.int64_t) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(ms))
}

// milliseconds rounds away from zero, since zero asks the library for its default.
func milliseconds(span time.Duration) C.int64_t {
	ms := C.int64_t(span / time.Millisecond)
	switch rest := span % time.Millisecond; {
	case rest > 0:
		ms++
	case rest < 0:
		ms--
	}
	return ms
}

// durationOf saturates, since a slow rate can take more than the 292 years that a Duration holds.
func durationOf(ms C.int64_t) time.Duration {
	if ms > math.MaxInt64/C.int64_t(time.Millisecond) {
		return math.MaxInt64
	}
	return time.Duration(ms) * time.Millisecond
}
