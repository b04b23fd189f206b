// Package powerdns simulates the HTTP API of PowerDNS Authoritative 4.7 in
// memory, with the habits that trip up a client. Its tests also run against the
// real server. It serves no DNS, and has only the routes for zones and their records.
package powerdns

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	base    = "/api/v1/servers/localhost"
	maxBody = 2 << 20
)

// Server is the simulator. It is safe for concurrent use.
type Server struct {
	key string
	mux *http.ServeMux

	mu    sync.Mutex
	zones map[string]*zone // by lower-case name, with the final dot
}

// New returns a server without zones that wants the key in X-API-Key.
func New(apiKey string) *Server {
	s := &Server{key: apiKey, mux: http.NewServeMux(), zones: map[string]*zone{}}
	s.route("GET "+base+"/zones", s.list)
	s.route("POST "+base+"/zones", s.create)
	s.route("GET "+base+"/zones/{id}", s.inZone(func(z *zone, _ []byte) answer { return answer{http.StatusOK, z.view()} }))
	s.route("PATCH "+base+"/zones/{id}", s.inZone((*zone).patch))
	s.route("DELETE "+base+"/zones/{id}", s.inZone(s.delete))
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { plain(http.StatusNotFound).write(w, r) })
	return s
}

// ServeHTTP answers a request to the API.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Lookup returns the sorted contents of the enabled records that are stored
// under exactly this name, in the longest zone that holds it.
func (s *Server) Lookup(name, typ string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	name = absolute(name)
	for apex := name; apex != ""; _, apex, _ = strings.Cut(apex, ".") {
		if z := s.zones[apex]; z != nil {
			return slices.Sorted(slices.Values(z.sets[key{name, typ}].enabled()))
		}
	}
	return nil
}

// Put sets records unchecked, as someone else would, and creates the zone if it
// is absent. The set keeps its comments. With no contents, it is deleted.
func (s *Server) Put(zone, name, typ string, ttl int, contents ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	zone = absolute(zone)
	if s.zones[zone] == nil {
		s.zones[zone] = newZone(zone, "Native")
	}
	z, k := s.zones[zone], key{absolute(name), typ}
	set := rrset{Name: k.name, Type: typ, TTL: new(int64(ttl)), Comments: z.sets[k].Comments}
	for _, content := range contents {
		set.Records = append(set.Records, record{Content: content})
	}
	z.sets[k] = set
	if len(contents) == 0 {
		delete(z.sets, k)
	}
	z.raiseSerial()
}

func absolute(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) + "." }

// An answer is a status and what to send as JSON, if anything.
type answer struct {
	status int
	body   any
}

type apiError struct {
	Error string `json:"error"`
}

func plain(status int) answer { return answer{status, apiError{http.StatusText(status)}} }

func invalid(err error) answer { return answer{http.StatusUnprocessableEntity, apiError{err.Error()}} }

func (a answer) write(w http.ResponseWriter, r *http.Request) {
	switch {
	case a.body == nil:
		w.WriteHeader(a.status)
	case a == plain(a.status) && !strings.Contains(r.Header.Get("Accept"), "application/json"):
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(a.status)
		_, _ = io.WriteString(w, http.StatusText(a.status))
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(a.status)
		_ = json.NewEncoder(w).Encode(a.body)
	}
}

type handler func(r *http.Request, body []byte) answer

func (s *Server) route(pattern string, handle handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		switch {
		case err != nil:
			http.Error(w, "Bad Request", http.StatusBadRequest)
		case r.Header.Get("X-API-Key") != s.key:
			plain(http.StatusUnauthorized).write(w, r)
		case len(bytes.TrimSpace(body)) > 0 && !json.Valid(body):
			plain(http.StatusBadRequest).write(w, r)
		default:
			s.mu.Lock()
			defer s.mu.Unlock()
			handle(r, body).write(w, r)
		}
	})
}

var idEscape = regexp.MustCompile(`=[0-9A-F]{2}`)

func (s *Server) inZone(handle func(*zone, []byte) answer) handler {
	return func(r *http.Request, body []byte) answer {
		name := idEscape.ReplaceAllStringFunc(r.PathValue("id"), func(escape string) string {
			c, _ := strconv.ParseUint(escape[1:], 16, 8)
			return string(rune(c))
		})
		if z := s.zones[absolute(name)]; z != nil {
			return handle(z, body)
		}
		return plain(http.StatusNotFound)
	}
}

func (s *Server) list(r *http.Request, _ []byte) answer {
	zones := []header{}
	for _, name := range slices.Sorted(maps.Keys(s.zones)) {
		if only := r.URL.Query().Get("zone"); only == "" || absolute(only) == name {
			zones = append(zones, s.zones[name].header)
		}
	}
	return answer{http.StatusOK, zones}
}

func (s *Server) create(_ *http.Request, body []byte) answer {
	var req struct {
		Name, Kind  string
		Nameservers []string
		RRsets      []rrset
	}
	if err := json.Unmarshal(body, &req); err != nil {
		return invalid(err)
	}
	if err := checkName(req.Name); err != nil {
		return invalid(err)
	}
	z := newZone(absolute(req.Name), req.Kind)
	if s.zones[z.Name] != nil {
		return plain(http.StatusConflict)
	}
	if len(req.Nameservers) > 0 {
		ns := rrset{Name: z.Name, Type: "NS", TTL: new(int64(defaultTTL))}
		for _, server := range req.Nameservers {
			ns.Records = append(ns.Records, record{Content: server})
		}
		req.RRsets = append(req.RRsets, ns)
	}
	for i := range req.RRsets {
		req.RRsets[i].ChangeType = "REPLACE"
	}
	if err := z.change(req.RRsets); err != nil {
		return invalid(fmt.Errorf("creating domain '%s' failed: %w", z.Name, err))
	}
	z.raiseSerial()
	s.zones[z.Name] = z
	return answer{http.StatusCreated, z.view()}
}

func (s *Server) delete(z *zone, _ []byte) answer {
	delete(s.zones, z.Name)
	return answer{status: http.StatusNoContent}
}
