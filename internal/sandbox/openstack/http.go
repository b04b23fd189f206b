package openstack

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A doc is a JSON object on its way out.
type doc = map[string]any

// A reply is a status with a body, or with a fault that the service will wrap.
type reply struct {
	status  int
	body    any
	token   string
	kind    string // of a fault in Neutron
	message string
}

func ok(body any) reply      { return reply{status: http.StatusOK, body: body} }
func created(body any) reply { return reply{status: http.StatusCreated, body: body} }
func accepted(body any) reply {
	return reply{status: http.StatusAccepted, body: body}
}
func noContent() reply { return reply{status: http.StatusNoContent} }

func fault(status int, kind, format string, args ...any) reply {
	return reply{status: status, kind: kind, message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) reply {
	return fault(http.StatusBadRequest, "BadRequest", format, args...)
}

func conflict(kind, format string, args ...any) reply {
	return fault(http.StatusConflict, kind, format, args...)
}

func forbidden(message string) reply {
	return fault(http.StatusForbidden, "PolicyNotAuthorized", "%s", message)
}

func notFound(id string) reply {
	return fault(http.StatusNotFound, "NotFound", "%s could not be found.", id)
}

func (r reply) failed() bool { return r.status >= http.StatusBadRequest }

type handler func(*http.Request) reply

// handle serves a pattern under the cloud's lock, and outside Keystone only to
// a request with a valid token.
func (c *Cloud) handle(pattern string, h handler) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		service, _, _ := strings.Cut(r.URL.Path[1:], "/")
		var out reply
		var text []byte
		c.locked(func() {
			switch {
			case service != "identity" && !c.tokens[r.Header.Get("X-Auth-Token")]:
				out = unauthorized()
			case service == "compute" && microversion(r) > topMicroversion:
				out = fault(http.StatusNotAcceptable, "", "The API does not support this version.")
			default:
				out = h(r)
			}
			if out.failed() {
				out.body = faultBody(service, out)
			}
			if out.body != nil {
				text, _ = json.Marshal(out.body) // plain data
			}
		})
		if out.token != "" {
			w.Header().Set("X-Subject-Token", out.token)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(out.status)
		_, _ = w.Write(text)
	})
}

func faultBody(service string, r reply) doc {
	switch {
	case service == "identity", r.status == http.StatusUnauthorized:
		return doc{"error": doc{"code": r.status, "title": http.StatusText(r.status), "message": r.message}}
	case service == "network":
		return doc{"NeutronError": doc{"type": r.kind, "message": r.message, "detail": ""}}
	}
	names := map[int]string{400: "badRequest", 403: "forbidden", 404: "itemNotFound", 409: "conflictingRequest", 413: "overLimit"}
	name, known := names[r.status]
	if !known {
		name = "computeFault"
	}
	return doc{name: doc{"code": r.status, "message": r.message}}
}

// withBody decodes the value under key in a request's body.
func withBody[B any](key string, h func(*http.Request, *B) reply) handler {
	return func(r *http.Request) reply {
		var outer map[string]json.RawMessage
		var body B
		err := json.NewDecoder(r.Body).Decode(&outer)
		if err == nil {
			err = json.Unmarshal(outer[key], &body)
		}
		if err != nil {
			return badRequest("Malformed request body: no valid %s.", key)
		}
		return h(r, &body)
	}
}

// withRow looks up the {id} of a request's path.
func withRow[T row](t *table[T], h func(*http.Request, *T) reply) handler {
	return func(r *http.Request) reply {
		if o := t.byID(r.PathValue("id")); o != nil {
			return h(r, o)
		}
		return notFound(r.PathValue("id"))
	}
}

func withRowAndBody[T row, B any](t *table[T], key string, h func(*T, *B) reply) handler {
	return withRow(t, func(r *http.Request, o *T) reply {
		return withBody(key, func(_ *http.Request, body *B) reply { return h(o, body) })(r)
	})
}

func origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// page returns the rows that a request's limit and marker select, and the query
// for the next page. A full page always has one, even if nothing follows.
func page[T row](r *http.Request, rows table[T], most int) (_ table[T], next string, found bool) {
	query := r.URL.Query()
	if marker := query.Get("marker"); marker != "" {
		at := slices.Index(rows, rows.byID(marker))
		if at < 0 {
			return nil, "", false
		}
		rows = rows[at+1:]
	}
	if limit, err := strconv.Atoi(query.Get("limit")); err == nil && limit > 0 {
		most = min(most, limit)
	}
	if len(rows) < most {
		return append(table[T]{}, rows...), "", true
	}
	query.Set("marker", (*rows[most-1]).id())
	return slices.Clone(rows[:most]), query.Encode(), true
}

// listed answers a list request in the way of Nova, Neutron and Cinder.
func listed[T row](c *Cloud, r *http.Request, key string, rows table[T], view func(*T) any) reply {
	rows, next, found := page(r, rows, c.pageSize)
	if !found {
		return badRequest("The marker could not be found.")
	}
	views := []any{}
	for _, o := range rows {
		views = append(views, view(o))
	}
	body := doc{key: views}
	if next != "" {
		body[key+"_links"] = []doc{{"rel": "next", "href": origin(r) + r.URL.Path + "?" + next}}
	}
	return ok(body)
}

func asIs[T any](o *T) any { return o }
