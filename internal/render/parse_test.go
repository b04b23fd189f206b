package render

import (
	"strings"
	"testing"
)

// The pieces of any text add up to it, and escaping makes any text literal.
func FuzzReferences(f *testing.F) {
	for _, seed := range []string{"${var.a}$${b}${HOME}", "$<secrets.A|url> ${secret:X} ${", "$$${vm.a.b", "${{ secrets.A }}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var raw, literal strings.Builder
		for p := range scan(text) {
			raw.WriteString(p.raw)
			if p.raw == "" || p.literal == "" && p.ref == "" && p.fault == "" {
				t.Fatalf("empty piece %+v", p)
			}
		}
		if raw.String() != text {
			t.Fatalf("the pieces give %q", raw.String())
		}
		if strings.Contains(text, "$<") {
			return
		}
		for p := range scan(strings.ReplaceAll(text, "${", "$${")) {
			literal.WriteString(p.literal)
		}
		if literal.String() != text {
			t.Fatalf("escaped, it gives %q", literal.String())
		}
	})
}

func FuzzPorts(f *testing.F) {
	for _, seed := range []string{"25", "53/udp", "2222:22", "10.0.1.1:1:65535/TCP", "1-65535", "9-1", "0", "::1:80:80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if b, parts := parseBinding(text); parts > 0 {
			if again, _ := parseBinding(b.String()); again != b || min(b.host, b.container) < 1 || max(b.host, b.container) > 65535 {
				t.Errorf("%q reads as %+v, and then as %+v", text, b, again)
			}
		}
		if from, to, ok := parsePortRange(text); ok && (from > to || to > 65535 || from < 1 && to != 0) {
			t.Errorf("%q reads as %d to %d", text, from, to)
		}
	})
}
