package openstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"yourplatform.com/orca/internal/resource"
)

// A refusal is an answer with an unexpected status, cut down to what is safe
// and useful to show.
type refusal struct {
	request string
	status  int
	message string
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %d %s: %s", r.request, r.status, http.StatusText(r.status), r.message), ": ")
}

// Is takes for a conflict all that the cloud says when an object is not in the
// state that a request needs. Cinder, and Neutron at times, say it with 400.
func (r *refusal) Is(target error) bool {
	conflicts := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusConflict}
	return target == resource.ErrConflict && slices.Contains(conflicts, r.status)
}

// explain replaces gophercloud's errors that quote a whole answer.
func explain(err error) error {
	if _, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
		return &refusal{"renewing the token", http.StatusUnauthorized, "the credentials no longer work"}
	}
	answer, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return err
	}
	r := &refusal{request: answer.Method + " " + answer.URL, status: answer.Actual}
	// Each service wraps its message in one key, whose name varies.
	var faults map[string]struct{ Message string }
	if err := json.Unmarshal(answer.Body, &faults); err == nil {
		for _, fault := range faults {
			r.message += discreet(fault.Message)
		}
	}
	return r
}

// discreet withholds a message that repeats user data or a password, as
// Nova's does when it rejects a request.
func discreet(message string) string {
	const encodedHeader = "I2Nsb3VkLWNvbmZp" // "#cloud-confi" in base64
	for _, sign := range []string{"user_data", "adminPass", "#cloud-config", encodedHeader} {
		if strings.Contains(message, sign) {
			return "the message is withheld, because it quotes the server's user data or password"
		}
	}
	return strings.Join(strings.Fields(message), " ")
}

// statusOf returns the HTTP status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func unlessGone(err error) error {
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}
