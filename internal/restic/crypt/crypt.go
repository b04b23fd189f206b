// Package crypt is the encryption of a restic repository: its sealed files, and the key files that a password opens.
//
// A sealed file is a nonce, the text under AES-256-CTR, and a Poly1305-AES tag of the encrypted text.
package crypt

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/poly1305" //nolint:staticcheck // the format is built on the bare MAC
)

// ErrNotAuthentic is the error for a file that another key has sealed, or that has changed since.
var ErrNotAuthentic = errors.New("it does not fit the key")

// A Key seals and opens files.
type Key struct {
	// Behind a pointer, so that printing a Key shows an address.
	material *material
}

// material is the key of the cipher, and then the MAC's two: k for AES and r for Poly1305.
type material [32 + 16 + 16]byte

func (m *material) encrypt() []byte { return m[:32] }
func (m *material) k() []byte       { return m[32:48] }
func (m *material) r() []byte       { return m[48:] }

// NewKey returns a random key.
func NewKey() Key { return Key{(*material)(random(len(material{})))} }

// ID returns the name under which a repository stores a file.
func ID(file []byte) string { return fmt.Sprintf("%x", sha256.Sum256(file)) }

// Seal encrypts and signs a text.
func (k Key) Seal(text []byte) []byte {
	nonce := random(aes.BlockSize)
	encrypted := k.xor(nonce, text)
	var tag [poly1305.TagSize]byte
	poly1305.Sum(&tag, encrypted, k.oneTimeKey(nonce))
	return slices.Concat(nonce, encrypted, tag[:])
}

// Open returns the text of a sealed file, or ErrNotAuthentic.
func (k Key) Open(file []byte) ([]byte, error) {
	end := len(file) - poly1305.TagSize
	if end < aes.BlockSize {
		return nil, ErrNotAuthentic
	}
	nonce, encrypted, tag := file[:aes.BlockSize], file[aes.BlockSize:end], file[end:]
	if !poly1305.Verify((*[poly1305.TagSize]byte)(tag), encrypted, k.oneTimeKey(nonce)) {
		return nil, ErrNotAuthentic
	}
	return k.xor(nonce, encrypted), nil
}

func (k Key) xor(nonce, in []byte) []byte {
	out := make([]byte, len(in))
	cipher.NewCTR(block(k.material.encrypt()), nonce).XORKeyStream(out, in)
	return out
}

func (k Key) oneTimeKey(nonce []byte) *[32]byte {
	var key [32]byte
	copy(key[:16], k.material.r())
	block(k.material.k()).Encrypt(key[16:], nonce)
	return &key
}

func block(key []byte) cipher.Block {
	b, err := aes.NewCipher(key)
	if err != nil {
		panic(err) // the lengths are fixed
	}
	return b
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return data
}
