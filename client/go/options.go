package allot

import "time"

// Option changes one reserve or consume. It is a plain value, so passing one allocates nothing.
type Option struct {
	kind optionKind
	span time.Duration
	key  string
}

type optionKind int

const (
	ttlOption optionKind = iota + 1
	waitOption
	keyOption
	bindOption
	againOption
)

// TTL is how long a hold stands before the daemon expires it. Zero means the default of 30 seconds.
func TTL(ttl time.Duration) Option { return Option{kind: ttlOption, span: ttl} }

// Wait queues for room for up to this long, or until the context ends. By default a call does not wait.
func Wait(longest time.Duration) Option { return Option{kind: waitOption, span: longest} }

// Key makes a call idempotent: a repeat gets the first reservation. It is any 1,024 bytes or fewer, and an
// empty one is no key.
func Key(key string) Option { return Option{kind: keyOption, key: key} }

// BindToProcess also expires the hold as soon as this process ends.
func BindToProcess() Option { return Option{kind: bindOption} }

// ReserveAgain makes another reservation if the key's was released or has expired.
func ReserveAgain() Option { return Option{kind: againOption} }
