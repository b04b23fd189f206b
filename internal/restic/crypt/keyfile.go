package crypt

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/scrypt"

	"yourplatform.com/orca/internal/secret"
)

// A keyFile holds the repository's key, sealed with one that is derived from a password.
type keyFile struct {
	KDF  string `json:"kdf"`
	N    int    `json:"N"`
	R    int    `json:"r"`
	P    int    `json:"p"`
	Salt []byte `json:"salt"`
	Data []byte `json:"data"`
}

type masterKey struct {
	MAC struct {
		K []byte `json:"k"`
		R []byte `json:"r"`
	} `json:"mac"`
	Encrypt []byte `json:"encrypt"`
}

// Whoever can write to the bucket chooses scrypt's parameters. restic's own take 60 MiB at most, and half a second.
const (
	maxMemory = 256 << 20 // bytes
	maxWork   = 8 << 30   // bytes, over all passes
	maxRP     = 1 << 16
)

func (f *keyFile) affordable() bool {
	if min(f.N, f.R, f.P) < 1 {
		return false
	}
	// In floating point, where no product overflows.
	n, r, p := float64(f.N), float64(f.R), float64(f.P)
	return 128*n*r <= maxMemory && 128*n*r*p <= maxWork && r*p <= maxRP
}

func (f *keyFile) derive(password secret.Value) (Key, error) {
	if !f.affordable() {
		return Key{}, fmt.Errorf("it asks for scrypt with N=%d, r=%d and p=%d, which is beyond reason", f.N, f.R, f.P)
	}
	derived, err := scrypt.Key([]byte(password.Reveal()), f.Salt, f.N, f.R, f.P, len(material{}))
	if err != nil {
		return Key{}, err
	}
	return Key{(*material)(derived)}, nil
}

// Unlock returns the key in a key file. With the wrong password it fails with ErrNotAuthentic.
func Unlock(file []byte, password secret.Value) (Key, error) {
	var f keyFile
	if err := json.Unmarshal(file, &f); err != nil || f.KDF != "scrypt" {
		return Key{}, errors.New("it is not a key file of restic's")
	}
	outer, err := f.derive(password)
	if err != nil {
		return Key{}, err
	}
	text, err := outer.Open(f.Data)
	if err != nil {
		return Key{}, err
	}
	var m masterKey
	if err := json.Unmarshal(text, &m); err != nil || len(m.Encrypt) != 32 || len(m.MAC.K) != 16 || len(m.MAC.R) != 16 {
		return Key{}, errors.New("what it holds is not a key")
	}
	return Key{(*material)(slices.Concat(m.Encrypt, m.MAC.K, m.MAC.R))}, nil
}

// Lock returns a key file for the key. The cost is scrypt's N, a power of two.
func (k Key) Lock(password secret.Value, cost int) ([]byte, error) {
	f := keyFile{KDF: "scrypt", N: cost, R: 8, P: 1, Salt: random(64)}
	outer, err := f.derive(password)
	if err != nil {
		return nil, err
	}
	m := masterKey{Encrypt: k.material.encrypt()}
	m.MAC.K, m.MAC.R = k.material.k(), k.material.r()
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	f.Data = outer.Seal(text)
	return json.Marshal(f)
}
