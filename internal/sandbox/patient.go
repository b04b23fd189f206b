package sandbox

import (
	"net/http"
	"time"
)

// Patient sends a request again after a 500, which a real PowerDNS gives while
// the tests of another package have its database locked.
type Patient struct{}

// RoundTrip implements http.RoundTripper.
func (Patient) RoundTrip(req *http.Request) (*http.Response, error) {
	for try := 1; ; try++ {
		resp, err := http.DefaultTransport.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusInternalServerError || try == 30 {
			return resp, err
		}
		resp.Body.Close()
		time.Sleep(time.Duration(try) * 10 * time.Millisecond)
		req = req.Clone(req.Context())
		if req.GetBody != nil {
			req.Body, _ = req.GetBody()
		}
	}
}
