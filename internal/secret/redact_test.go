package secret_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/secret"
)

func redactor(secrets ...string) *secret.Redactor {
	var r secret.Redactor
	for _, s := range secrets {
		r.Add(secret.New(s))
	}
	return &r
}

func TestRedactSpellings(t *testing.T) {
	r := redactor("a\"b <é>/\x01?")
	for name, spelling := range map[string]string{
		"plain":           "a\"b <é>/\x01?",
		"Go JSON":         `a\"b \u003cé\u003e/\u0001?`,
		"serde":           `a\"b <é>/\u0001?`,
		"serde twice":     `a\\\"b <é>/\\u0001?`,
		"serde, then Go":  `a\\\"b \u003cé\u003e/\\u0001?`,
		"Go-quoted":       `a\"b <é>/\x01?`,
		"query":           "a%22b+%3C%C3%A9%3E%2F%01%3F",
		"lower-case path": "a%22b%20%3c%c3%a9%3e%2f%01%3f",
		"whole path":      "a%22b%20%3C%C3%A9%3E/%01%3F",
		"base64":          "YSJiIDzDqT4vAT8=",
	} {
		if got := r.Redact("got " + spelling + "."); got != "got (secret)." {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestRedact(t *testing.T) {
	for name, test := range map[string]struct {
		secrets    []string
		text, want string
	}{
		"no secrets":       {nil, "as it was", "as it was"},
		"overlapping":      {[]string{"abcdef", "defghi"}, "<abcdefghi>", "<(secret)>"},
		"one in another":   {[]string{"pass", "my-password"}, "my-password, pass", "(secret), (secret)"},
		"overlaps itself":  {[]string{"abab"}, "ababab!", "(secret)!"},
		"lines":            {[]string{"{\r\n  first line\r\n  second line\r\n}"}, "{log: second line}", "{log: (secret)}"},
		"final newline":    {[]string{"hunter2\n"}, "bad hunter2!", "bad (secret)!"},
		"too short":        {[]string{"", "1", "yes"}, "exit 1, yes", "exit 1, yes"},
		"just long enough": {[]string{"1234"}, "pin=01234", "pin=0(secret)"},
	} {
		if got := redactor(test.secrets...).Redact(test.text); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestRedactAnySecret(t *testing.T) {
	asJSON := func(s string) string {
		data, _ := json.Marshal(s)
		return string(data)
	}
	rapid.Check(t, func(t *rapid.T) {
		s := "KEY:" + awkwardText().Draw(t, "secret")
		r := redactor(s)
		for _, text := range []string{s, asJSON(s), asJSON(asJSON(s)), asJSON(strconv.Quote(s)), url.QueryEscape(s), url.PathEscape(s)} {
			if got := r.Redact(text); strings.Trim(got, `"\`) != secret.Hidden {
				t.Fatalf("%q became %q", text, got)
			}
		}
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			for _, before := range []string{"", "\xff", "\xff\xff"} {
				// Only the characters that the neighbouring bytes share in may stay.
				got := r.Redact(encoding.EncodeToString([]byte(before + s + "\xff")))
				head, tail, found := strings.Cut(got, secret.Hidden)
				if !found || len(head) > 3 || len(strings.TrimRight(tail, "=")) > 3 {
					t.Fatalf("%d bytes into base64: %q", len(before), got)
				}
			}
		}
	})
}

func TestRedactorConcurrently(t *testing.T) {
	var r secret.Redactor
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			s := fmt.Sprint("hunter", i)
			r.Add(secret.New(s))
			if got := r.Redact(s); got != secret.Hidden {
				t.Errorf("got %q", got)
			}
		})
	}
	wg.Wait()
	if dump := fmt.Sprintf("%+v %#v", &r, &r); strings.Contains(dump, "hunter") {
		t.Errorf("a Redactor prints its secrets: %s", dump)
	}
}
