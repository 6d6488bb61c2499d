package allothttp

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	allot "example.com/allot/client/go"
)

// setLimitHeaders describes the limit that has the least left.
func setLimitHeaders(header http.Header, limits []allot.Limit, now time.Time) {
	if len(limits) == 0 {
		return
	}
	least := limits[0]
	for _, each := range limits[1:] {
		if each.Remaining < least.Remaining {
			least = each
		}
	}
	limit, remaining := strconv.FormatUint(least.Limit, 10), strconv.FormatUint(least.Remaining, 10)
	reset, state := "0", `"default";r=`+remaining
	if !least.ResetsAt.IsZero() {
		reset = seconds(least.ResetsAt.Sub(now), 0)
		state += ";t=" + reset
	}
	// These are the spellings that net/http makes canonical, so Set has nothing to convert.
	header.Set("X-Ratelimit-Limit", limit)
	header.Set("X-Ratelimit-Remaining", remaining)
	header.Set("X-Ratelimit-Reset", reset)
	header.Set("Ratelimit", state)
	header.Set("Ratelimit-Policy", `"default";q=`+limit)
}

func setRefusalHeaders(header http.Header, err error, now time.Time) {
	refusal := &allot.Error{}
	errors.As(err, &refusal)
	setLimitHeaders(header, refusal.Limits, now)
	if status := statusOf(err); status == allot.ErrExhausted || status == allot.ErrBusy {
		header.Set("Retry-After", seconds(refusal.RetryAfter, 1))
	}
}

// seconds rounds up.
func seconds(span time.Duration, least int64) string {
	count := int64(span / time.Second)
	if span%time.Second > 0 {
		count++
	}
	if count < least {
		count = least
	}
	return strconv.FormatInt(count, 10)
}
