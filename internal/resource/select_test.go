package resource

import "testing"

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		address Address
		pattern string
		want    bool
	}{
		{"service/portal", "service", true},
		{"service/portal", "service/", true},
		{"service/portal", "service/port*", true},
		{"service/portal", "service/port", false},
		{"service/portal", "*/portal", true},
		{"volume/vm-data/data", "volume/vm-data", true},
		{"volume/vm-data/data", "vm", false},
		{"dns/www.example.test/A", "dns/*.example.test", true},
		{"dns/*.example.test/A", "dns/*.example.test/A", true},
		{"zone/example.test", "dns", true},
	} {
		if got := c.address.Matches(c.pattern); got != c.want {
			t.Errorf("%s matches %q: %v", c.address, c.pattern, got)
		}
	}
}

// A run must read each system in which it selects something.
func FuzzAddress(f *testing.F) {
	f.Add("dns/www.example.test/A", "d*/*/A", "zone")
	f.Add("volume/a/b", "volume/[a", "volume/*")
	f.Add("zone/example.test", "dns", "dns/*")
	f.Fuzz(func(t *testing.T, text, only, exclude string) {
		for _, kind := range Kinds() {
			a, o := kind.Address(Address(text).Name()), Options{Only: []string{only}, Exclude: []string{exclude}}
			if o.Selects(a) && !o.Touches([]Kind{kind}) {
				t.Errorf("%+v selects %s, but does not touch %s", o, a, []Kind{kind})
			}
		}
	})
}
