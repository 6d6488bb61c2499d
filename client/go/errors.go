package allot

import (
	"strconv"
	"time"
)

// Status says why a call failed. Test for one with errors.Is. Later releases may add more.
type Status int

// The values are those of allot_status.
const (
	ErrExhausted          Status = iota + 1 // a level has too little left
	ErrNeverFits                            // the amount is above a level's limit
	ErrUnknownQuota                         // no quota or template has the name
	ErrKeyConflict                          // the key was used for another request
	ErrAlreadyCommitted                     // the hold was committed, or with other amounts
	ErrAlreadyReleased                      // the hold, or the key's reservation, was released
	ErrExpired                              // the hold, or the key's reservation, has expired
	ErrExceedsHold                          // more was used than was held; the hold still stands
	ErrExceedsUsage                         // a Free of more than was spent
	ErrUnknownReservation                   // no reservation has the id or key
	ErrTableFull                            // the daemon has no room for another name, hold, key or thread
	ErrBusy                                 // the daemon did not catch up in time
	ErrForbidden                            // the user has no access, or the tenant is not active
	ErrInvalid                              // an argument is malformed
	ErrNotReady                             // the daemon cannot answer this yet
	ErrCorrupt                              // the daemon's data is damaged
	ErrUnavailable                          // no daemon is alive, or the client is closed
	ErrElsewhere                            // another host serves the quota
	ErrUnpriced                             // no price covers the usage
)

var statusNames = [...]string{
	"ok", "exhausted", "never_fits", "unknown_quota", "key_conflict", "already_committed", "already_released",
	"expired", "exceeds_hold", "exceeds_usage", "unknown_reservation", "table_full", "busy", "forbidden",
	"invalid", "not_ready", "corrupt", "unavailable", "elsewhere", "unpriced",
}

// Name is the word that all of Allot's interfaces use for the status, such as "never_fits".
func (s Status) Name() string {
	if s < 0 || int(s) >= len(statusNames) {
		return "status_" + strconv.Itoa(int(s))
	}
	return statusNames[s]
}

func (s Status) Error() string { return "allot: " + s.Name() }

// Error is the type of every error of this package but a context's own. Get it with errors.As.
type Error struct {
	Status        Status
	Quota         string        // the level that refused, if one did
	Available     uint64        // what that level has left
	RetryAfter    time.Duration // until the request would fit; negative if it never would, or nobody knows
	QueueLength   int           // the waiters at that level
	QueuePosition int           // from 1: the place that the request had, or would have had
	Limits        []Limit       // one for each name of the call, if a quota refused it
	Home          string        // with ErrElsewhere: the host that serves the quota
	Cause         string        // what lies behind the status, for programs, such as "disk_full"
	Message       string        // more about it, for people
}

func (e *Error) Error() string {
	text := e.Status.Error()
	if e.Quota != "" {
		text += " at " + strconv.Quote(e.Quota)
	}
	for _, detail := range [...]string{e.Cause, e.Home, e.Message} {
		if detail != "" {
			text += ": " + detail
		}
	}
	return text
}

// Unwrap returns the Status, for errors.Is.
func (e *Error) Unwrap() error { return e.Status }

func failure(status Status, message string) error {
	if status == 0 {
		return nil
	}
	return &Error{Status: status, RetryAfter: -1, Message: message}
}

func closedError() error { return failure(ErrUnavailable, "the client is closed") }
