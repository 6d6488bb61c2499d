package allothttp

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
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

// refusingLimits is the limit of the first name at or under the level that refused, or all of them if there
// is none. Another name may have fewer units left, and yet have had room.
func refusingLimits(refusal *allot.Error, estimate Estimate) []allot.Limit {
	demands := estimate.Demands
	if estimate.isPriced() {
		demands = append([]allot.Demand{{Quota: estimate.Usage.Budget}}, demands...)
	}
	if len(demands) == len(refusal.Limits) {
		for index, demand := range demands {
			if demand.Quota != nil && strings.HasPrefix(demand.Quota.Name()+"/", refusal.Quota+"/") {
				return refusal.Limits[index : index+1]
			}
		}
	}
	return refusal.Limits
}

func setRefusalHeaders(header http.Header, err error, estimate Estimate, now time.Time) {
	refusal := &allot.Error{}
	errors.As(err, &refusal)
	setLimitHeaders(header, refusingLimits(refusal, estimate), now)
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
