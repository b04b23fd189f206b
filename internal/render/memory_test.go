package render

import (
	"testing"

	"yourplatform.com/orca/internal/resource"
)

func TestMemory(t *testing.T) {
	for text, want := range map[string]string{
		"512Mi": "512Mi", "512MiB": "512Mi", " 512 Mi ": "512Mi", "1024Mi": "1Gi", "1.5Gi": "1536Mi", ".5Gi": "512Mi", "1Ti": "1024Gi",
		"512m": "512Mi", "2g": "2Gi", "512mb": "512Mi", "64k": "64Ki", "1048576": "1Mi", "1000B": "1000",
		"300M": "300000000", "1GB": "1000000000", "512MB": "500000Ki", "0.1Gi": "107374182",
		"": "", "Mi": "", "-1Gi": "", "1e3": "", "1,5Gi": "", "1Gb": "", "1 gig": "", "99999999Ti": "",
	} {
		switch got, err := parseMemory(text); {
		case (err != nil) != (want == ""):
			t.Errorf("parseMemory(%q): error %v", text, err)
		case err == nil && got.String() != want:
			t.Errorf("parseMemory(%q) = %s, want %s", text, got, want)
		}
	}
}

func FuzzMemory(f *testing.F) {
	f.Add("1.5 GiB")
	f.Add("300M")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseMemory(text)
		if err != nil {
			return
		}
		if again, err := parseMemory(m.String()); err != nil || again != m || m < 0 {
			t.Errorf("%q is %d, sent as %s, which is %d (%v)", text, m, m, again, err)
		}
	})
}

func TestFlavorMemory(t *testing.T) {
	sizes := map[string]resource.Memory{
		"m2.small": 8, "m2c.tiny": 2, "l1r.2xlarge": 256, "m1.xxlarge": 128, "SCS-2V-4-20s": 4,
		"m2.huge": 0, "t3.small": 0,
	}
	for flavor, gib := range sizes {
		if got := FlavorMemory(flavor); got != gib*resource.GiB {
			t.Errorf("%s has %s, want %d GiB", flavor, got, gib)
		}
	}
}
