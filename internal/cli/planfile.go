package cli

import (
	"fmt"
	"io"
	"os"
)

// maxPlanSize has room for the largest environment, with its files in base64.
const maxPlanSize = 256 << 20

// readPlanFile reads what may be a saved plan, or a database dump named by mistake.
func readPlanFile(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	tooLarge := fmt.Errorf("%s is larger than %d MiB, so it is not a plan", file, maxPlanSize>>20)
	if info, err := f.Stat(); err == nil && info.Size() > maxPlanSize {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(f, maxPlanSize+1))
	if len(data) > maxPlanSize {
		return nil, tooLarge
	}
	return data, err
}
