// Package allothttp puts Allot's quotas in front of a net/http handler.
package allothttp

import (
	"context"
	"errors"
	"log"
	"net/http"
	"time"

	allot "example.com/allot/client/go"
)

// Estimate is the most that a request may use. It must name at least one quota.
type Estimate struct {
	Usage   allot.PricedUsage // for a priced call; otherwise leave it out
	Demands []allot.Demand
}

func (e Estimate) isPriced() bool { return e.Usage.Budget != nil || len(e.Usage.Quantities) != 0 }

// Limiter is a middleware that reserves before the handler, keeps the hold alive while the handler runs, and
// settles it afterwards. Client and Estimate are required.
type Limiter struct {
	Client *allot.Client

	// Estimate says what to reserve. An error refuses the request; return allot.ErrForbidden for a 403, or
	// allot.ErrInvalid for a 400.
	Estimate func(*http.Request) (Estimate, error)

	// TTL is how long a hold outlasts a process that has frozen or died. The default is 30 seconds.
	TTL time.Duration

	// Wait is how long a request may queue for room. By default it is refused at once.
	Wait time.Duration

	// Refuse writes the answer to a request that is refused, whose rate-limit headers are already set. The
	// default writes StatusCode(err), and a body such as {"status":"exhausted"}.
	Refuse func(w http.ResponseWriter, r *http.Request, err error)

	// OnError hears of a hold that was lost or could not be settled. The default logs it. It may be called
	// from another goroutine than the handler's.
	OnError func(r *http.Request, err error)
}

// Wrap returns a handler that calls next only for a request that has room. It panics if the Limiter lacks a
// required field, or has a negative duration.
func (l Limiter) Wrap(next http.Handler) http.Handler {
	if l.Client == nil || l.Estimate == nil || l.TTL < 0 || l.Wait < 0 {
		panic("allothttp: a Limiter needs a Client and an Estimate, and no negative TTL or Wait")
	}
	if l.TTL == 0 {
		l.TTL = 30 * time.Second
	}
	if l.Refuse == nil {
		l.Refuse = refuse
	}
	if l.OnError == nil {
		l.OnError = func(r *http.Request, err error) { log.Printf("allothttp: %q: %v", r.URL.Path, err) }
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(next, w, r) })
}

func (l *Limiter) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	var call *Call
	estimate, err := l.Estimate(r)
	if err == nil {
		call, err = l.reserve(r, estimate)
	}
	if err != nil {
		setRefusalHeaders(w.Header(), err, estimate, time.Now())
		l.Refuse(w, r, err)
		return
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), callKey{}, call))
	defer cancel()
	response := &response{ResponseWriter: w}
	returned := false
	// No recover, so a panic goes on to the server with its stack.
	defer func() {
		if err := call.settle(outcomeOf(response.status, returned, r.Context().Err() != nil)); err != nil {
			l.OnError(r, err)
		}
	}()
	call.keepAlive(l.TTL, func(err error) {
		cancel() // what the handler is using may now be granted to another
		l.OnError(r, err)
	})
	setLimitHeaders(w.Header(), call.hold.Limits(), time.Now())
	next.ServeHTTP(response.withAbilities(), r.WithContext(ctx))
	returned = true
}

func (l *Limiter) reserve(r *http.Request, estimate Estimate) (call *Call, err error) {
	call = &Call{}
	options := []allot.Option{allot.TTL(l.TTL), allot.Wait(l.Wait)}
	if estimate.isPriced() {
		for call.meter = range estimate.Usage.Quantities {
			break
		}
		call.hold, err = l.Client.ReserveUsage(r.Context(), estimate.Usage, estimate.Demands, options...)
	} else {
		call.hold, err = l.Client.ReserveMany(r.Context(), estimate.Demands, options...)
	}
	return call, err
}

// StatusCode is the HTTP status for an error of Allot's. It is 503 for any other error.
func StatusCode(err error) int {
	switch statusOf(err) {
	case allot.ErrExhausted, allot.ErrBusy, allot.ErrNeverFits:
		return http.StatusTooManyRequests
	case allot.ErrForbidden, allot.ErrUnknownQuota:
		return http.StatusForbidden
	case allot.ErrInvalid, allot.ErrUnpriced:
		return http.StatusBadRequest
	default:
		return http.StatusServiceUnavailable
	}
}

func statusOf(err error) allot.Status {
	status := allot.ErrUnavailable
	errors.As(err, &status)
	return status
}

// refuse names no quota, since a name can have a user's text, or tell of the pool that tenants share.
func refuse(w http.ResponseWriter, _ *http.Request, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(StatusCode(err))
	_, _ = w.Write([]byte(`{"status":"` + statusOf(err).Name() + "\"}\n"))
}
