package resource

import (
	"fmt"
	"strconv"
	"strings"
)

// Memory is a number of bytes.
type Memory int64

// The binary units.
const (
	KiB Memory = 1 << (10 * (iota + 1))
	MiB
	GiB
)

// String returns a whole number of the largest of Gi, Mi, Ki or bytes. That is
// the only form that every controller understands: older ones run the
// container without a limit when they meet another.
func (m Memory) String() string {
	switch {
	case m == 0:
	case m%GiB == 0:
		return fmt.Sprintf("%dGi", m/GiB)
	case m%MiB == 0:
		return fmt.Sprintf("%dMi", m/MiB)
	case m%KiB == 0:
		return fmt.Sprintf("%dKi", m/KiB)
	}
	return strconv.FormatInt(int64(m), 10)
}

// Rounded returns the amount for a reader, such as "7.5 GiB".
func (m Memory) Rounded() string {
	switch {
	case 0 < m && m < MiB:
		return fmt.Sprintf("%d KiB", (m+1023)/1024)
	case m < GiB:
		return fmt.Sprintf("%.0f MiB", float64(m)/float64(MiB))
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(m)/float64(GiB)), ".0") + " GiB"
}
