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
	const longest = 255 // the cost of a comparison is the product of the lengths
	if len(word) > longest {
		return ""
	}
	best, limit := "", min(max(len(word)/3, 1), 3)
	for _, c := range slices.Sorted(slices.Values(candidates)) {
		if len(c) > 2*longest {
			continue
		}
		if d := distance(strings.ToLower(word), strings.ToLower(c)); d <= limit && d < len(word) {
			best, limit = c, d-1
		}
	}
	return best
}

// distance counts edits. Two swapped letters are one, and so is a missing end.
func distance(word, candidate string) int {
	d := levenshtein.Distance(word, candidate, nil)
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	swapped := d == 2 && slices.Equal(letters(word), letters(candidate))
	shortened := d > 1 && d <= len(word) && len(word) > 2 && strings.HasPrefix(candidate, word)
	if swapped || shortened {
		return 1
	}
	return d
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
