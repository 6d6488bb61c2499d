package allothttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// response notes the status that a handler sends, and passes everything on.
type response struct {
	http.ResponseWriter
	status int // 0 until the response has begun
}

// withAbilities returns a writer that is a Flusher or a Hijacker only if the one beneath is, since handlers
// choose what to do by asking.
func (r *response) withAbilities() http.ResponseWriter {
	_, flushes := beneath[http.Flusher](r.ResponseWriter)
	_, hijacks := beneath[http.Hijacker](r.ResponseWriter)
	switch {
	case flushes && hijacks:
		return flushingHijacker{flusher{r}}
	case flushes:
		return flusher{r}
	case hijacks:
		return hijacker{r}
	default:
		return r
	}
}

// beneath looks through other middlewares' writers, as http.ResponseController does.
func beneath[T any](w http.ResponseWriter) (found T, ok bool) {
	for {
		if found, ok = w.(T); ok {
			return found, true
		}
		wrapper, wraps := w.(interface{ Unwrap() http.ResponseWriter })
		if !wraps {
			return found, false
		}
		w = wrapper.Unwrap()
	}
}

func (r *response) begin(status int) {
	if r.status == 0 {
		r.status = status
	}
}

// Unwrap is for http.ResponseController.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) WriteHeader(status int) {
	r.ResponseWriter.WriteHeader(status)
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		r.begin(status)
	}
}

func (r *response) Write(data []byte) (int, error) {
	r.begin(http.StatusOK)
	return r.ResponseWriter.Write(data)
}

func (r *response) WriteString(text string) (int, error) {
	r.begin(http.StatusOK)
	return io.WriteString(r.ResponseWriter, text)
}

// ReadFrom keeps sendfile working. A source that fails at once leaves the handler free to send an error.
func (r *response) ReadFrom(source io.Reader) (int64, error) {
	count, err := io.Copy(r.ResponseWriter, source)
	if count > 0 {
		r.begin(http.StatusOK)
	}
	return count, err
}

func (r *response) Push(target string, options *http.PushOptions) error {
	if pusher, ok := beneath[http.Pusher](r.ResponseWriter); ok {
		return pusher.Push(target, options)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but some routers assert it.
func (r *response) CloseNotify() <-chan bool {
	if notifier, ok := beneath[interface{ CloseNotify() <-chan bool }](r.ResponseWriter); ok {
		return notifier.CloseNotify()
	}
	return nil
}

func (r *response) hijack() (net.Conn, *bufio.ReadWriter, error) {
	inner, _ := beneath[http.Hijacker](r.ResponseWriter)
	connection, buffers, err := inner.Hijack()
	if err == nil {
		r.begin(http.StatusSwitchingProtocols)
	}
	return connection, buffers, err
}

type flusher struct{ *response }

func (f flusher) Flush() { _ = f.FlushError() }

func (f flusher) FlushError() error {
	f.begin(http.StatusOK)
	inner, _ := beneath[http.Flusher](f.ResponseWriter)
	if reporting, ok := inner.(interface{ FlushError() error }); ok {
		return reporting.FlushError()
	}
	inner.Flush()
	return nil
}

type hijacker struct{ *response }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return h.hijack() }

type flushingHijacker struct{ flusher }

func (h flushingHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return h.hijack() }
