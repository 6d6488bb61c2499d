// Package allot reserves and spends the quotas that the daemon allotd keeps in shared memory.
//
// Reserve what a piece of work may need, defer the hold's Close, and commit what the work used:
//
//	hold, err := client.Reserve(ctx, client.Quota("tokens/acme"), 4096)
//	if err != nil {
//		return err
//	}
//	defer hold.Close()
//	return hold.Commit(1250)
//
// A Client, a Quota and a Hold may each be used by many goroutines at once. The package needs cgo, and finds
// liballot with pkg-config. Package allothttp has a middleware for net/http.
package allot
