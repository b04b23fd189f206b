package controller

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"yourplatform.com/orca/internal/secret"
)

// The controller never tells a secret's value or version, and restarts nothing
// when one is set. So a value is stored under NAME__<fingerprint>, and specs
// refer to that key: a rotation changes exactly the specs that use it, and the
// list of keys says what is current. The fingerprint is an HMAC under a random
// salt that only an admin of the controller can list, so nothing that we print
// or store lets anyone test a guess.

const saltPrefix = "ORCA_SALT__"

var valueKey = regexp.MustCompile(`^(.+)__[0-9a-f]{16}$`)

// secretOf returns the name of the secret whose value a key holds, or "".
func secretOf(key string) string {
	if m := valueKey.FindStringSubmatch(key); m != nil && !strings.HasPrefix(key, receiptPrefix) && !strings.HasPrefix(key, saltPrefix) {
		return m[1]
	}
	return ""
}

// store is the controller's secret store, as far as its key names show it.
type store struct {
	client *client
	// newSalt is drawn once, since a write that seems to fail may have worked.
	newSalt [16]byte
	written written
	// overtaken has the services whose receipts have changed between the read and the first write.
	overtaken map[string]bool

	// Each write rewrites the whole store on the controller, and two at once
	// can lose one. So mu is held across requests.
	mu       sync.Mutex
	keys     map[string]bool
	salt     string
	receipts map[string][]receipt // by service, the one that counts last
}

func readStore(ctx context.Context, c *client, w written) (*store, error) {
	s := &store{client: c, written: w}
	_, _ = rand.Read(s.newSalt[:])
	return s, s.read(ctx)
}

func (s *store) read(ctx context.Context) error {
	keys, err := s.client.keys(ctx)
	if err != nil {
		return err
	}
	s.keys, s.salt, s.receipts = make(map[string]bool, len(keys)), "", map[string][]receipt{}
	for _, key := range keys {
		s.keys[key] = true
		if salt, ok := strings.CutPrefix(key, saltPrefix); ok && (s.salt == "" || salt < s.salt) {
			s.salt = salt
		}
		if strings.HasPrefix(key, receiptPrefix) {
			r, err := parseReceipt(key)
			if err != nil {
				return err
			}
			s.receipts[r.service] = append(s.receipts[r.service], r)
		}
	}
	for _, receipts := range s.receipts {
		slices.SortFunc(receipts, func(a, b receipt) int { return cmp.Or(a.serial-b.serial, cmp.Compare(a.key(), b.key())) })
	}
	return nil
}

// keyFor returns the key for a value. Until there is a salt, it returns one
// that no store has.
func (s *store) keyFor(name string, value secret.Value) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return keyFor(s.salt, name, value)
}

func keyFor(salt, name string, value secret.Value) string {
	if salt == "" {
		return name + "__unknown"
	}
	mac := hmac.New(sha256.New, []byte(salt))
	fmt.Fprintf(mac, "%s\x00%s", name, value.Reveal())
	return name + "__" + hex.EncodeToString(mac.Sum(nil)[:8])
}

func (s *store) has(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[key]
}

// valueKeys returns the keys that hold a secret's value.
func (s *store) valueKeys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.keys)), func(key string) bool { return secretOf(key) == "" })
}

// put stores a value, unless it is there.
func (s *store) put(ctx context.Context, name string, value secret.Value) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.salt == "" {
		if err := s.set(ctx, saltPrefix+hex.EncodeToString(s.newSalt[:]), mark()); err != nil {
			return err
		}
		// Another run may have made one at the same moment.
		now, err := readStore(ctx, s.client, nil)
		if err != nil {
			return err
		}
		s.salt = now.salt
		if s.salt == "" {
			return errors.New("the controller does not list the key that it has just stored")
		}
	}
	if key := keyFor(s.salt, name, value); !s.keys[key] {
		return s.set(ctx, key, value)
	}
	return nil
}

// mark is the value of a key whose name says all.
func mark() secret.Value { return secret.New("1") }

func (s *store) set(ctx context.Context, key string, value secret.Value) error {
	err := s.client.setKey(ctx, key, value)
	if err == nil {
		s.keys[key] = true
	}
	return err
}

func (s *store) delete(ctx context.Context, key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.keys, key)
	_, err := s.client.deleteKey(ctx, key)
	return err
}

// receipt returns the receipt that counts for a service.
func (s *store) receipt(service string) (receipt, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.receipts[service]
	if len(all) == 0 {
		return receipt{}, false
	}
	r := all[len(all)-1]
	r.pending = r.pending || inDispute(all)
	return r, true
}

// ours returns the names of the services that have a receipt.
func (s *store) ours() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.receipts))
}

// record makes r the receipt of its service.
func (s *store) record(ctx context.Context, r receipt) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.receipts[r.service]
	r.serial = 1
	if len(before) > 0 {
		r.serial = before[len(before)-1].serial + 1
	}
	if err := s.set(ctx, r.key(), mark()); err != nil {
		return err
	}
	s.receipts[r.service] = append(before, r)
	s.written[r.service] = r.key()
	if len(before) == 0 {
		return nil
	}
	if err := s.dropReceipts(ctx, r.service, 2); err != nil {
		return err
	}
	wasThere, err := s.client.deleteKey(ctx, before[len(before)-1].key())
	if err != nil {
		return err
	}
	s.receipts[r.service] = []receipt{r}
	if !wasThere {
		return overtaken(r.service)
	}
	return nil
}

// trim deletes all but the last keep receipts of a service, oldest first.
func (s *store) trim(ctx context.Context, service string, keep int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if keep > 0 && inDispute(s.receipts[service]) {
		return nil // they are all that says so
	}
	if keep == 0 {
		delete(s.written, service)
	}
	return s.dropReceipts(ctx, service, keep)
}

func (s *store) dropReceipts(ctx context.Context, service string, keep int) error {
	for len(s.receipts[service]) > keep {
		if _, err := s.client.deleteKey(ctx, s.receipts[service][0].key()); err != nil {
			return err
		}
		s.receipts[service] = s.receipts[service][1:]
	}
	return nil
}

// dropSalts deletes the salt, if nothing else of ours is left.
func (s *store) dropSalts(ctx context.Context) error {
	inUse := slices.ContainsFunc(s.ours(), func(service string) bool { _, ok := s.receipt(service); return ok })
	if inUse || len(s.valueKeys()) > 0 {
		return nil
	}
	for key := range s.keys {
		if strings.HasPrefix(key, saltPrefix) {
			if err := s.delete(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}
