package sandbox

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"yourplatform.com/orca/internal/sandbox/controller"
)

// ServeControl starts taking orders on loopback, and returns the URL for them. Below
// it, PUT makes an image, a job or a vm fail and DELETE mends it. The query has the name,
// and crash=true for an image that is to crash. The answer is a sentence for people,
// with status 409 if the order is refused.
func (c *Controller) ServeControl() string {
	// With a path of its own, a URL that has outlived its sandbox reaches no other on that port.
	base := "/" + rand.Text()
	mux := http.NewServeMux()
	handle := func(method, kind string, carryOut func(name string, query url.Values) (string, error)) {
		mux.HandleFunc(method+" "+base+"/"+kind, func(w http.ResponseWriter, r *http.Request) {
			c.box.catchUp()
			answer, err := carryOut(r.URL.Query().Get("name"), r.URL.Query())
			if err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
				return
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = fmt.Fprintln(w, answer)
		})
	}
	handle(http.MethodPut, "image", c.failImage)
	handle(http.MethodDelete, "image", c.mendImage)
	handle(http.MethodPut, "job", func(name string, _ url.Values) (string, error) {
		c.FailJob(name, true)
		return "From now on, each run of " + name + " fails.", nil
	})
	handle(http.MethodDelete, "job", c.mendJob)
	handle(http.MethodPut, "vm", func(name string, _ url.Values) (string, error) {
		return name + " no longer answers. The cloud still shows its server as active.", c.FailVM(name)
	})
	handle(http.MethodDelete, "vm", func(name string, _ url.Values) (string, error) {
		return name + " answers again.", c.MendVM(name)
	})
	server := httptest.NewServer(mux)
	c.box.closers = append(c.box.closers, server.Close)
	return server.URL + base
}

func (c *Controller) failImage(image string, query url.Values) (string, error) {
	how, what := controller.PullFails, "cannot be pulled"
	if query.Get("crash") == "true" {
		how, what = controller.Exits, "crashes as it starts"
	}
	c.Break(image, how)
	return fmt.Sprintf("From now on, %s %s. Containers that run already go on.", image, what), nil
}

func (c *Controller) mendImage(image string, _ url.Values) (string, error) {
	if c.FaultOf(image) == 0 {
		return "", fmt.Errorf("%s has not been told to fail: spell it as you did then", image)
	}
	c.Mend(image)
	return image + " works again. A container that has crashed stays so until it is replaced.", nil
}

func (c *Controller) mendJob(name string, _ url.Values) (string, error) {
	if !c.JobFails(name) {
		return "", fmt.Errorf("%s has not been told to fail: spell it as you did then", name)
	}
	c.FailJob(name, false)
	return "From now on, " + name + " succeeds.", nil
}
