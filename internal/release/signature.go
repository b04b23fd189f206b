package release

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Namespace keeps a signature made for anything else, such as a git commit, from
// passing for that of a release. It is the -n of `ssh-keygen -Y verify`.
const Namespace = "orca-release"

func sign(message []byte, key ssh.Signer) ([]byte, error) {
	signature, err := sshsig.Sign(bytes.NewReader(message), key, sshsig.HashSHA512, Namespace)
	if err != nil {
		return nil, err
	}
	return sshsig.Armor(signature), nil
}

// A Signer is a key that may sign releases.
type Signer struct {
	Name string
	key  ssh.PublicKey
}

// ParseSigners reads OpenSSH's allowed_signers, and plain public keys too. It
// leaves out those that are not valid now, or not for releases.
func ParseSigners(file string, text []byte, now time.Time) (signers []Signer, err error) {
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name := strings.Fields(line)[0]
		key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line[len(name):]))
		if err != nil {
			key, name, options, _, err = ssh.ParseAuthorizedKey([]byte(line))
		}
		allowed := true
		for _, option := range options {
			ok, optionErr := allows(option, now)
			allowed, err = allowed && ok, cmp.Or(err, optionErr)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: this is not a name and a public key, as in allowed_signers: %w", file, i+1, err)
		} else if allowed {
			signers = append(signers, Signer{cmp.Or(name, ssh.FingerprintSHA256(key)), key})
		}
	}
	return signers, nil
}

func allows(option string, now time.Time) (bool, error) {
	name, value, _ := strings.Cut(option, "=")
	name, value = strings.ToLower(name), strings.Trim(value, `"`)
	switch name {
	case "namespaces":
		matches := func(prefix string) bool {
			return slices.ContainsFunc(strings.Split(value, ","), func(pattern string) bool {
				ok, _ := path.Match(pattern, prefix+Namespace)
				return ok && strings.HasPrefix(pattern, prefix)
			})
		}
		return matches("") && !matches("!"), nil
	case "valid-after", "valid-before":
		const layout = "20060102150405"
		digits, zone := strings.TrimSuffix(value, "Z"), time.Local
		if digits != value {
			zone = time.UTC
		}
		t, err := time.ParseInLocation(layout[:min(max(len(digits), 8), len(layout))], digits, zone)
		return now.After(t) == (name == "valid-after"), err
	}
	return false, fmt.Errorf("the option %s is not supported", name)
}

// verify returns who has signed the message.
func verify(message, armored []byte, signers []Signer) (string, error) {
	signature, err := sshsig.Unarmor(armored)
	if err != nil {
		return "", errors.New("its signature is damaged")
	}
	i := slices.IndexFunc(signers, func(s Signer) bool { return bytes.Equal(s.key.Marshal(), signature.PublicKey.Marshal()) })
	if i < 0 {
		return "", fmt.Errorf("it is signed by %s, which is not among the signers", ssh.FingerprintSHA256(signature.PublicKey))
	}
	err = sshsig.Verify(bytes.NewReader(message), signature, signers[i].key, signature.HashAlgorithm, Namespace)
	if signature.Namespace != Namespace || err != nil {
		return "", errors.New("its signature does not match its sums")
	}
	return signers[i].Name, nil
}
