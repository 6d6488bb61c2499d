//go:build go1.20

package allothttp_test

import (
	"net/http"
	"testing"
	"time"

	. "example.com/allot/client/go/internal/testdaemon"
)

func TestAResponseControllerReachesTheConnection(t *testing.T) {
	status, _, _ := get(serve(t, byQuery(Start(t)), func(w http.ResponseWriter, _ *http.Request) {
		controller := http.NewResponseController(w)
		Equal(t, controller.SetWriteDeadline(time.Now().Add(Patience)), nil)
		Equal(t, controller.Flush(), nil)
	}) + "?quota=tokens/a&amount=1")
	Equal(t, status, 200)
}
