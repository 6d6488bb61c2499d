// Package testdaemon gives a test a real daemon. allotd comes from the PATH.
package testdaemon

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
	"time"

	allot "example.com/allot/client/go"
)

// Patience is how long a test waits for what must happen.
const Patience = time.Minute

// An "in" costs 1,000 millionths of a dollar, and an "out" 10,000.
const config = `
quota = [{name = "tokens", limit = 1000}, {name = "tokens/*", limit = 100},
         {name = "late", limit = 100, overrun = "charge"}, {name = "slow", rate = "1/h"},
         {name = "jobs/*", limit = 1, kind = "concurrency"}, {name = "daily", limit = 5, window = "day"},
         {name = "ample/*", limit = "1T"}, {name = "spend/*", kind = "budget", limit = "50.00"}]
meter = [{name = "in", dimensions = ["model", "region"]}, {name = "out", dimensions = ["model"]}]
price = [{meter = "in", version = "a", where = {model = "large"}, unit_price = "0.001"},
         {meter = "out", version = "a", where = {model = "large"}, unit_price = "0.01"}]
billing = {budget = "spend/{tenant}"}
[segment]
`

// Daemon is an allotd that lasts as long as its test, with a client.
type Daemon struct {
	Client   *allot.Client
	Socket   string
	test     *testing.T
	folder   string
	segments string
	process  *exec.Cmd
}

// Start returns once the daemon answers.
func Start(t *testing.T) *Daemon {
	// Not t.TempDir, whose path can be too long for a socket.
	folder, segments := tempDir(t, ""), tempDir(t, "/dev/shm")
	text := config + "directory = '" + segments + "'\n"
	Must(t, os.WriteFile(filepath.Join(folder, "allot.toml"), []byte(text), 0o600))
	d := &Daemon{Socket: filepath.Join(folder, "allot.sock"), test: t, folder: folder, segments: segments}
	t.Cleanup(d.Kill)
	d.Run()
	d.Client = d.Connect(allot.ConnectOptions{Patience: Patience})
	return d
}

func tempDir(t *testing.T, parent string) string {
	folder, err := os.MkdirTemp(parent, "allot-go")
	Must(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	return folder
}

// Run starts the daemon, or starts it again after Kill.
func (d *Daemon) Run() {
	d.process = exec.Command("allotd", "--config", "allot.toml", "--data-dir", "data", "--socket", d.Socket)
	d.process.Dir = d.folder
	Must(d.test, d.process.Start())
	Eventually(d.test, func() bool {
		client, err := allot.Connect(&allot.ConnectOptions{Socket: d.Socket})
		return err == nil && client.Close() == nil
	})
}

// Connect makes another client.
func (d *Daemon) Connect(options allot.ConnectOptions) *allot.Client {
	options.Socket = d.Socket
	client, err := allot.Connect(&options)
	Must(d.test, err)
	d.test.Cleanup(func() { client.Close() })
	return client
}

// Kill ends the daemon with no warning.
func (d *Daemon) Kill() {
	if d.process.Process != nil {
		_ = d.process.Process.Kill()
		_ = d.process.Wait()
	}
}

// RemoveSegments leaves the next daemon no way to what the last one had not written.
func (d *Daemon) RemoveSegments() {
	Must(d.test, os.RemoveAll(d.segments))
	Must(d.test, os.Mkdir(d.segments, 0o700))
}

// Pause returns once the daemon is frozen.
func (d *Daemon) Pause() {
	Must(d.test, d.process.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(d.process.Process.Pid, nil, syscall.WUNTRACED, nil)
	Must(d.test, err)
}

// Resume undoes Pause.
func (d *Daemon) Resume() { Must(d.test, d.process.Process.Signal(syscall.SIGCONT)) }

// Query reads a quota.
func (d *Daemon) Query(name string) allot.Usage {
	d.test.Helper()
	usage, err := d.Client.Query(context.Background(), d.Client.Quota(name))
	Must(d.test, err)
	return usage
}

// Expect checks a quota's counters.
func (d *Daemon) Expect(name string, committed, reserved uint64) {
	d.test.Helper()
	usage := d.Query(name)
	Equal(d.test, [2]uint64{usage.Committed, usage.Reserved}, [2]uint64{committed, reserved})
}

// ExpectSoon waits for a quota's counters.
func (d *Daemon) ExpectSoon(name string, committed, reserved uint64) {
	d.test.Helper()
	Eventually(d.test, func() bool {
		usage := d.Query(name)
		return usage.Committed == committed && usage.Reserved == reserved
	})
}

// AwaitQueue waits for a quota to have this many waiters.
func (d *Daemon) AwaitQueue(name string, length int) {
	d.test.Helper()
	Eventually(d.test, func() bool { return d.Query(name).QueueLength == length })
}

// Eventually ends the test if the condition does not come true.
func Eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > Patience {
			t.Fatal("the condition never came true")
		}
	}
}

// Must ends the test at an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test if the values differ. Any goroutine may call it.
func Equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
