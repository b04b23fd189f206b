package diag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the candidate that word is most likely a misspelling of, or
// "" if none is close.
func Nearest(word string, candidates []string) string {
	best, limit := "", max(2, len(word)/3)
	for _, c := range slices.Sorted(slices.Values(candidates)) {
		if d := levenshtein.Distance(strings.ToLower(word), strings.ToLower(c), nil); d <= limit && d < len(word) {
			best, limit = c, d-1
		}
	}
	return best
}

// Suggest returns a hint for a word that is not among the candidates: the
// nearest of them, else the first few.
func Suggest(word string, candidates []string) string {
	const most = 12
	if near := Nearest(word, candidates); near != "" {
		return fmt.Sprintf("Did you mean %q?", near)
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(candidates)))
	switch {
	case len(sorted) == 0:
		return "There are none to choose from."
	case len(sorted) > most:
		return fmt.Sprintf("Choose from %s and %d more.", strings.Join(sorted[:most], ", "), len(sorted)-most)
	}
	return fmt.Sprintf("Choose from %s.", strings.Join(sorted, ", "))
}
