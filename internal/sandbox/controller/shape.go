package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// A shape checks decoded JSON as strictly as the controller's serde does, and
// returns the part of it that the controller keeps. encoding/json will not do:
// it takes null for anything, and keys in any case.
type shape func(value any) (any, error)

func mismatch(value any, expected string) error {
	found, _ := json.Marshal(value)
	return fmt.Errorf("invalid type: %s, expected %s", found, expected)
}

func scalar[T any](expected string) shape {
	return func(value any) (any, error) {
		if _, ok := value.(T); !ok {
			return nil, mismatch(value, expected)
		}
		return value, nil
	}
}

var (
	text    = scalar[string]("a string")
	boolean = scalar[bool]("a boolean")
	number  = scalar[json.Number]("f64")
)

func unsigned(bits int) shape {
	return func(value any) (any, error) {
		digits, _ := value.(json.Number)
		if _, err := strconv.ParseUint(string(digits), 10, bits); err != nil {
			return nil, mismatch(value, fmt.Sprint("u", bits))
		}
		return value, nil
	}
}

// errNoVariant counts as broken JSON, not as a wrong shape, which is how v0.3.0
// takes a null or a number in an enum's place.
var errNoVariant = errors.New("expected value")

func oneOf(variants ...string) shape {
	return func(value any) (any, error) {
		s, isText := value.(string)
		if !isText {
			return nil, errNoVariant
		}
		if !slices.Contains(variants, s) {
			return nil, fmt.Errorf("unknown variant `%v`, expected one of %q", value, variants)
		}
		return value, nil
	}
}

func nullable(inner shape) shape {
	return func(value any) (any, error) {
		if value == nil {
			return nil, nil
		}
		return inner(value)
	}
}

func listOf(element shape) shape {
	return func(value any) (any, error) {
		list, ok := value.([]any)
		if !ok {
			return nil, mismatch(value, "a sequence")
		}
		for i := range list {
			var err error
			list[i], err = element(list[i])
			if err != nil {
				return nil, fmt.Errorf("[%d]: %w", i, err)
			}
		}
		return list, nil
	}
}

func textMap(value any) (any, error) {
	entries, _ := value.(map[string]any)
	all := fields{}
	for key := range entries {
		all[key] = text
	}
	return table(all)(value)
}

type fields map[string]shape

// table drops unknown keys without a word.
func table(known fields, required ...string) shape {
	return func(value any) (any, error) {
		entries, ok := value.(map[string]any)
		if !ok {
			return nil, mismatch(value, "a map")
		}
		kept := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(known)) {
			entry, present := entries[key]
			if !present {
				if slices.Contains(required, key) {
					return nil, fmt.Errorf("missing field `%s`", key)
				}
				continue
			}
			entry, err := known[key](entry)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			if entry != nil {
				kept[key] = entry
			}
		}
		return kept, nil
	}
}
