package allot

// #include <stdlib.h>
// #include "bridge.h"
import "C"

import (
	"hash/maphash"
	"runtime"
	"strings"
	"sync"
	"unsafe"
)

// Quota is a handle for a name. It stays good across reloads and restarts, and needs no closing.
type Quota struct {
	raw     *C.allot_quota
	name    string
	digest  uint64 // of the name
	fault   Status // what using it answers, if there is no handle
	message string
}

var digestSeed = maphash.MakeSeed()

// Name is the quota's name, with its parts escaped.
func (q *Quota) Name() string { return q.name }

// Amount is a Demand for that much of the quota.
func (q *Quota) Amount(amount uint64) Demand { return Demand{q, amount} }

// Quota returns the handle for a name such as "tokens/acme". A bad or unknown name shows when it is used.
// Where a user chose some of the text, use QuotaFromParts.
func (c *Client) Quota(name string) *Quota {
	if quota := c.quotas.get(name); quota != nil {
		return quota
	}
	// A clone, so that the cache does not keep alive a request that the name was cut from.
	quota := c.open(strings.Clone(name))
	if quota.fault == 0 {
		c.quotas.put(quota)
	}
	return quota
}

// QuotaFromParts returns the handle for the name that QuotaName builds. If there is no such name, using the
// handle gives ErrInvalid.
func (c *Client) QuotaFromParts(parts ...string) *Quota {
	name, err := QuotaName(parts...)
	if err != nil {
		return &Quota{fault: ErrInvalid, message: err.(*Error).Message}
	}
	return c.Quota(name)
}

// QuotaName joins 1 to 8 parts with slashes, and escapes them so that each stays one part. It gives ErrInvalid
// if the name would be over 255 bytes, or a part has a NUL byte.
func QuotaName(parts ...string) (string, error) {
	call := newCall(0)
	defer call.recycle()
	start := len(call.text)
	for _, part := range parts {
		call.addString(part)
	}
	if call.err != nil {
		return "", call.err
	}
	end := len(call.text)
	var room [C.BRIDGE_MESSAGE_SIZE]byte
	call.text = append(call.text, room[:]...)
	text, result := (*C.char)(unsafe.Pointer(&call.text[start])), (*C.char)(unsafe.Pointer(&call.text[end]))
	if status := Status(C.bridge_name(text, C.size_t(len(parts)), result)); status != 0 {
		return "", failure(status, C.GoString(result))
	}
	return C.GoString(result), nil
}

func (c *Client) open(name string) *Quota {
	if len(name) >= C.ALLOT_NAME_SIZE || strings.Contains(name, "\x00") {
		return &Quota{name: name, fault: ErrInvalid, message: "the name is over 255 bytes, or has a NUL byte"}
	}
	defer c.threads.leave(c.threads.enter())
	if c.closed.Load() {
		return &Quota{name: name, fault: ErrUnavailable, message: "the client is closed"}
	}
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	var raw *C.allot_quota
	if status := Status(C.allot_quota_open(c.raw, text, &raw)); status != 0 {
		return &Quota{name: name, fault: status, message: "there is no memory for the quota's handle"}
	}
	quota := &Quota{raw: raw, name: name, digest: maphash.String(digestSeed, name)}
	runtime.SetFinalizer(quota, func(quota *Quota) { C.allot_quota_close(quota.raw) })
	return quota
}

// quotaCache keeps the handles of the names that were used lately, in two generations. When the young one is
// full, the old one is dropped, and the collector frees those of its handles that nobody else has.
type quotaCache struct {
	mutex      sync.RWMutex
	young, old map[string]*Quota
}

const generationSize = 1 << 15

func (c *quotaCache) get(name string) *Quota {
	c.mutex.RLock()
	quota, isYoung := c.young[name]
	if !isYoung {
		quota = c.old[name]
	}
	c.mutex.RUnlock()
	if quota != nil && !isYoung {
		c.put(quota)
	}
	return quota
}

func (c *quotaCache) put(quota *Quota) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.young == nil || len(c.young) == generationSize {
		c.young, c.old = map[string]*Quota{}, c.young
	}
	c.young[quota.name] = quota
}
