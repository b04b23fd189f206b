package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAHugeFileIsNoPlan(t *testing.T) {
	file := filepath.Join(t.TempDir(), "dump")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(file, maxPlanSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := readPlanFile(file); err == nil || !strings.Contains(err.Error(), "larger than 256 MiB") {
		t.Errorf("got %v", err)
	}
}
