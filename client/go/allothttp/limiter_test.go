package allothttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	allot "example.com/allot/client/go"
	"example.com/allot/client/go/allothttp"
	. "example.com/allot/client/go/internal/testdaemon"
)

// byQuery reserves ?amount= of ?quota=, and one of "ample/a".
func byQuery(d *Daemon) allothttp.Limiter {
	return allothttp.Limiter{Client: d.Client, Estimate: func(r *http.Request) (allothttp.Estimate, error) {
		amount, err := strconv.ParseUint(r.FormValue("amount"), 10, 64)
		if err != nil {
			return allothttp.Estimate{}, fmt.Errorf("amount: %w", allot.ErrInvalid)
		}
		return allothttp.Estimate{Demands: []allot.Demand{
			d.Client.Quota("ample/a").Amount(1), d.Client.Quota(r.FormValue("quota")).Amount(amount),
		}}, nil
	}}
}

// priced reserves 100,000 of a budget, and 10 tokens, for ?tenant=.
func priced(d *Daemon) allothttp.Limiter {
	return allothttp.Limiter{Client: d.Client, Estimate: func(r *http.Request) (allothttp.Estimate, error) {
		return allothttp.Estimate{
			Usage: allot.PricedUsage{
				Budget:     d.Client.QuotaFromParts("spend", r.FormValue("tenant")),
				Quantities: allot.Quantities{"out": 10},
				Dimensions: allot.Dimensions{"model": "large"},
			},
			Demands: []allot.Demand{d.Client.QuotaFromParts("tokens", r.FormValue("tenant")).Amount(10)},
		}, nil
	}}
}

func serve(t *testing.T, limiter allothttp.Limiter, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(limiter.Wrap(handler))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// get gives the status 0 if the connection broke.
func get(url string) (status int, header http.Header, body string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return 0, nil, ""
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(data)
}

func limitHeaders(header http.Header) string {
	var values []string
	for _, name := range []string{
		"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit", "RateLimit-Policy",
	} {
		values = append(values, header.Get(name))
	}
	return strings.TrimSpace(strings.Join(values, " "))
}

func TestGrantsAndRefusalsHaveTheTightestLimit(t *testing.T) {
	d := Start(t)
	var calls atomic.Int32
	url := serve(t, byQuery(d), func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	const forty = `100 40 0 "default";r=40 "default";q=100`
	for _, each := range []struct {
		query   string
		status  int
		headers string
		retries bool
		refusal string
	}{
		{"quota=tokens/a&amount=60", 200, forty, false, ""},
		{"quota=tokens/a&amount=60", 429, forty, true, "exhausted"},
		{"quota=tokens/a&amount=101", 429, forty, false, "never_fits"},
		{"quota=nothing&amount=1", 403, "", false, "unknown_quota"},
		{"quota=a//b&amount=1", 400, "", false, "invalid"},
		{"quota=tokens/a", 400, "", false, "invalid"},
	} {
		status, header, body := get(url + "?" + each.query)
		Equal(t, status, each.status)
		Equal(t, limitHeaders(header), each.headers)
		Equal(t, header.Get("Retry-After") != "", each.retries)
		if each.refusal != "" {
			Equal(t, body, `{"status":"`+each.refusal+"\"}\n")
		}
	}
	Equal(t, calls.Load(), 1)

	get(url + "?quota=slow&amount=1")
	_, header, _ := get(url + "?quota=slow&amount=1")
	reset := header.Get("X-RateLimit-Reset")
	Equal(t, limitHeaders(header), `1 0 `+reset+` "default";r=0;t=`+reset+` "default";q=1`)
	for _, text := range []string{reset, header.Get("Retry-After")} {
		seconds, _ := strconv.Atoi(text)
		Equal(t, seconds > 3500 && seconds <= 3601, true)
	}

	d.Kill()
	status, header, _ := get(url + "?quota=tokens/a&amount=1")
	Equal(t, status, 503)
	Equal(t, limitHeaders(header), "")
	Equal(t, calls.Load(), 2)
}

func TestARefusalDescribesTheNameThatRefusedThoughAnotherHasLessLeft(t *testing.T) {
	d := Start(t)
	demands := []allot.Demand{d.Client.Quota("daily").Amount(1), d.Client.Quota("tokens/a").Amount(101)}
	usage := allot.PricedUsage{
		Budget:     d.Client.Quota("spend/a"),
		Quantities: allot.Quantities{"out": 10},
		Dimensions: allot.Dimensions{"model": "large"},
	}
	for _, estimate := range []allothttp.Estimate{{Demands: demands}, {Usage: usage, Demands: demands}} {
		estimate := estimate
		limiter := allothttp.Limiter{Client: d.Client, Estimate: func(*http.Request) (allothttp.Estimate, error) {
			return estimate, nil
		}}
		status, header, _ := get(serve(t, limiter, func(http.ResponseWriter, *http.Request) {}))
		Equal(t, status, 429)
		Equal(t, limitHeaders(header), `100 100 0 "default";r=100 "default";q=100`)
	}
}

func TestEveryEndOfAHandlerSettles(t *testing.T) {
	d := Start(t)
	out := func(count uint64) allot.Quantities { return allot.Quantities{"out": count} }
	type writer = http.ResponseWriter
	type call = *allothttp.Call
	for tenant, each := range map[string]struct {
		handle        func(writer, call)
		spent, tokens uint64
	}{
		"returns":         {func(writer, call) {}, 100_000, 10},
		"commits":         {func(_ writer, c call) { Equal(t, c.CommitUsage(out(3), 4), nil) }, 30_000, 4},
		"releases":        {func(_ writer, c call) { Equal(t, c.Release(), nil) }, 0, 0},
		"progresses":      {func(_ writer, c call) { Equal(t, c.ProgressUsage(out(2), 1), nil) }, 20_000, 1},
		"rejects":         {func(w writer, _ call) { w.WriteHeader(404) }, 0, 10},
		"fails":           {func(w writer, _ call) { w.WriteHeader(103); w.WriteHeader(502) }, 0, 0},
		"panics":          {func(writer, call) { panic("oops") }, 0, 0},
		"panics-later":    {func(w writer, _ call) { fmt.Fprint(w, "a"); panic("oops") }, 100_000, 10},
		"progress-panics": {func(_ writer, c call) { _ = c.ProgressUsage(out(2), 1); panic("oops") }, 20_000, 1},
		"regresses": {func(_ writer, c call) {
			Equal(t, c.ProgressUsage(out(4), 1), nil)
			Equal(t, c.ProgressUsage(out(2), 3), nil)
		}, 40_000, 3},
		"leaves-others-out": {func(_ writer, c call) {
			Equal(t, c.ProgressUsage(out(1)), nil)
			Equal(t, c.ProgressUsage(out(2), 3), nil)
		}, 20_000, 10},
		"overruns": {func(_ writer, c call) {
			Equal(t, c.ProgressUsage(out(2), 1), nil)
			Equal(t, errors.Is(c.CommitUsage(out(2), 11), allot.ErrExceedsHold), true)
		}, 100_000, 10},
	} {
		t.Log(tenant)
		limiter, handle := priced(d), each.handle
		limiter.TTL = time.Hour
		limiter.OnError = func(_ *http.Request, err error) { t.Error(err) }
		status, _, _ := get(serve(t, limiter, func(w http.ResponseWriter, r *http.Request) {
			handle(w, allothttp.FromContext(r.Context()))
		}) + "?tenant=" + tenant)
		Equal(t, status == 0, strings.Contains(tenant, "panics"))
		d.Expect("spend/"+tenant, each.spent, 0)
		d.Expect("tokens/"+tenant, each.tokens, 0)
	}
	Equal(t, errors.Is(allothttp.FromContext(context.Background()).Commit(), allot.ErrInvalid), true)
}

func TestAStreamOutlastsItsTTLAndPaysItsProgressAtADisconnect(t *testing.T) {
	d := Start(t)
	limiter := byQuery(d)
	limiter.TTL = 1500 * time.Millisecond
	url := serve(t, limiter, func(w http.ResponseWriter, r *http.Request) {
		Equal(t, allothttp.FromContext(r.Context()).Progress(1, 7), nil)
		Equal(t, errors.Is(allothttp.FromContext(r.Context()).Progress(), allot.ErrInvalid), true)
		fmt.Fprint(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	response, err := http.Get(url + "?quota=tokens/a&amount=50")
	Must(t, err)
	defer response.Body.Close()
	_, err = io.ReadFull(response.Body, make([]byte, len("first")))
	Must(t, err)
	time.Sleep(limiter.TTL * 3 / 2)
	d.Expect("tokens/a", 0, 50)
	response.Body.Close()
	d.ExpectSoon("tokens/a", 7, 0)
}

func TestHangingUpIsNoWayAroundALimit(t *testing.T) {
	d := Start(t)
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	url := serve(t, priced(d), func(w http.ResponseWriter, r *http.Request) {
		hangUp()
		<-r.Context().Done()
		w.WriteHeader(http.StatusBadGateway)
	})
	request, _ := http.NewRequestWithContext(ctx, "GET", url+"?tenant=a", nil)
	_, err := http.DefaultClient.Do(request)
	Equal(t, errors.Is(err, context.Canceled), true)
	d.ExpectSoon("tokens/a", 10, 0)
	d.ExpectSoon("spend/a", 0, 0)
}

func TestAQueuedRequestLeavesWithItsCaller(t *testing.T) {
	d := Start(t)
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	hold, err := d.Client.Reserve(ctx, d.Client.Quota("jobs/a"), 1, allot.TTL(time.Hour))
	Must(t, err)
	limiter := byQuery(d)
	limiter.Wait = time.Hour
	url := serve(t, limiter, func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
	request, _ := http.NewRequestWithContext(ctx, "GET", url+"?quota=jobs/a&amount=1", nil)
	go func() { _, _ = http.DefaultClient.Do(request) }()
	d.AwaitQueue("jobs/a", 1)
	hangUp()
	d.AwaitQueue("jobs/a", 0)
	hold.Close()
	d.Expect("jobs/a", 0, 0)
}

func TestALostHoldCancelsTheHandler(t *testing.T) {
	d := Start(t)
	limiter := byQuery(d)
	limiter.TTL = 600 * time.Millisecond
	heard := make(chan error, 2)
	limiter.OnError = func(_ *http.Request, err error) { heard <- err }
	get(serve(t, limiter, func(_ http.ResponseWriter, r *http.Request) {
		// This expires it as a frozen process would, and is repeated in case a renewal comes between.
		for r.Context().Err() == nil {
			if hold, err := d.Client.Find(r.Context(), allothttp.FromContext(r.Context()).ID()); err == nil {
				_ = hold.Extend(time.Millisecond)
			}
			time.Sleep(50 * time.Millisecond)
		}
	}) + "?quota=tokens/a&amount=1")
	Equal(t, errors.Is(<-heard, allot.ErrExpired), true)
}

func TestTheWriterKeepsItsAbilitiesAndGainsNone(t *testing.T) {
	d := Start(t)
	const query = "/?quota=tokens/a&amount=1"
	_, _, body := get(serve(t, byQuery(d), func(w http.ResponseWriter, _ *http.Request) {
		connection, _, err := w.(http.Hijacker).Hijack()
		Equal(t, err, nil)
		defer connection.Close()
		fmt.Fprint(connection, "HTTP/1.0 200 OK\r\n\r\nraw")
	}) + query)
	Equal(t, body, "raw")

	abilities := byQuery(d).Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, flushes := w.(http.Flusher)
		_, hijacks := w.(http.Hijacker)
		_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(fmt.Sprint(r.ProtoMajor, flushes, hijacks)))
	}))
	server := httptest.NewUnstartedServer(abilities)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	response, err := server.Client().Get(server.URL + query)
	Must(t, err)
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	Equal(t, string(data), "2 true false")

	recorder := httptest.NewRecorder()
	http.TimeoutHandler(abilities, Patience, "").ServeHTTP(recorder, httptest.NewRequest("GET", query, nil))
	Equal(t, recorder.Body.String(), "1 false false")
	d.ExpectSoon("tokens/a", 3, 0)
}
