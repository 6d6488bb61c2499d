package allot

// #cgo pkg-config: allot
// #cgo CFLAGS: -std=c11
// #include "bridge.h"
import "C"

import (
	"strings"
	"sync"
	"time"
	"unsafe"
)

const maxItems = C.BRIDGE_MAX_ITEMS

// call has the arguments and results of one crossing into C. Whatever cgo is given a pointer to escapes to the
// heap, so arguments are copied into a pooled call, and the caller's own stay on its stack.
type call struct {
	raw   C.bridge_call
	text  []byte
	wait  time.Duration
	names uint64 // a digest of the quotas' names, which picks the line to wait in
	err   error  // the first fault in the arguments
}

var calls = sync.Pool{New: func() any { return &call{text: make([]byte, 0, 256)} }}

func newCall(operation C.bridge_operation) *call {
	c := calls.Get().(*call)
	c.raw.request = C.bridge_request{operation: operation}
	c.text, c.wait, c.names, c.err = c.text[:1], 0, 0, nil
	return c
}

func (c *call) recycle() {
	const largestKept = 8192
	if cap(c.text) <= largestKept {
		calls.Put(c)
	}
}

func (c *call) textPointer() *C.char { return (*C.char)(unsafe.Pointer(&c.text[0])) }

func (c *call) reject(message string) {
	if c.err == nil {
		c.err = failure(ErrInvalid, message)
	}
}

func (c *call) addBytes(text string) C.size_t {
	offset := len(c.text)
	c.text = append(append(c.text, text...), 0)
	return C.size_t(offset)
}

// addString refuses a NUL, at which C would cut the text short and take it for another.
func (c *call) addString(text string) C.size_t {
	if strings.IndexByte(text, 0) >= 0 {
		c.reject("a name, meter, dimension or id has a NUL byte")
	}
	return c.addBytes(text)
}

func (c *call) setKey(key string) {
	c.raw.request.key, c.raw.request.key_size = c.addBytes(key), C.size_t(len(key))
}

func (c *call) addAmount(amount uint64) {
	if c.raw.request.count == maxItems {
		c.reject("a call has at most 8 quotas")
		return
	}
	c.raw.amounts[c.raw.request.count] = C.uint64_t(amount)
	c.raw.request.count++
}

// addDemand copies the quota's handle, so the caller must keep the quota alive until the call is over.
func (c *call) addDemand(quota *Quota, amount uint64) {
	c.addAmount(amount)
	switch {
	case quota == nil:
		c.reject("a quota is nil")
	case quota.fault != 0 && c.err == nil:
		c.err = failure(quota.fault, strings.Clone(quota.message)) // a clone, so that nothing escapes
	default:
		c.raw.quotas[c.raw.request.count-1] = C.uintptr_t(uintptr(unsafe.Pointer(quota.raw)))
		c.names += quota.digest
	}
}

func (c *call) addDemands(demands []Demand) {
	for _, demand := range demands {
		c.addDemand(demand.Quota, demand.Amount)
	}
}

func (c *call) setQuantities(quantities Quantities) {
	c.raw.request.is_priced = true
	if len(quantities) > maxItems {
		c.reject("a call has at most 8 meters")
		return
	}
	var sorted [maxItems]entry[uint64]
	for index, each := range sortedEntries(quantities, sorted[:0]) {
		c.raw.meters[index], c.raw.quantities[index] = c.addString(each.name), C.uint64_t(each.value)
	}
	c.raw.request.meter_count = C.size_t(len(quantities))
}

func (c *call) setUsage(usage PricedUsage) {
	c.addDemand(usage.Budget, 0)
	c.setQuantities(usage.Quantities)
	if len(usage.Dimensions) > maxItems {
		c.reject("a call has at most 8 dimensions")
		return
	}
	var sorted [maxItems]entry[string]
	for index, each := range sortedEntries(usage.Dimensions, sorted[:0]) {
		c.raw.dimensions[index], c.raw.values[index] = c.addString(each.name), c.addString(each.value)
	}
	c.raw.request.dimension_count = C.size_t(len(usage.Dimensions))
}

type entry[V any] struct {
	name  string
	value V
}

// sortedEntries gives a map one order, since a repeat with a key must look like the first request. The room
// must be enough.
func sortedEntries[V any](from map[string]V, room []entry[V]) []entry[V] {
	for name, value := range from {
		at := len(room)
		room = room[:at+1]
		for ; at > 0 && room[at-1].name > name; at-- {
			room[at] = room[at-1]
		}
		room[at] = entry[V]{name, value}
	}
	return room
}

func (c *call) setOptions(options []Option) {
	for _, option := range options {
		switch option.kind {
		case ttlOption:
			c.raw.request.ttl_ms = milliseconds(option.span)
		case waitOption:
			c.wait = option.span
		case keyOption:
			c.setKey(option.key)
		case bindOption:
			c.raw.request.bind_to_process = true
		case againOption:
			c.raw.request.reserve_again = true
		}
	}
	if c.wait < 0 {
		c.reject("the wait is negative")
	}
}

func (c *call) limits() []C.allot_limit { return c.raw.limits[:c.raw.request.count] }

func (c *call) balance() Balance {
	raw := &c.raw.balance
	return Balance{uint64(raw.available), uint64(raw.version), raw.replayed != 0, limitOf(c.raw.limits[0])}
}

func (c *call) refusal(status Status) error {
	operation, raw := c.raw.request.operation, &c.raw.refusal
	if status == 0 || operation == C.BRIDGE_FIND || operation == C.BRIDGE_FIND_BY_KEY {
		return failure(status, "")
	}
	refusal := &Error{
		Status:        status,
		Quota:         C.GoString(&raw.quota[0]),
		Available:     uint64(raw.available),
		RetryAfter:    durationOf(raw.retry_after_ms),
		QueueLength:   int(raw.queue_length),
		QueuePosition: int(raw.queue_position),
		Home:          C.GoString(&raw.home[0]),
		Cause:         C.GoString(&raw.cause[0]),
	}
	// The library gives a place in the queue exactly when a level refused, and only then are there limits.
	if raw.queue_position != 0 {
		refusal.Limits = limitsOf(c.limits())
	}
	return refusal
}
