package openstack

import "slices"

type named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (n named) id() string { return n.ID }

type row interface{ id() string }

// A table holds the objects of one type, oldest first.
type table[T row] []*T

func (t table[T]) find(match func(*T) bool) *T {
	if i := slices.IndexFunc(t, match); i >= 0 {
		return t[i]
	}
	return nil
}

func (t table[T]) where(match func(*T) bool) table[T] {
	return slices.DeleteFunc(slices.Clone(t), func(o *T) bool { return !match(o) })
}

func (t table[T]) byID(id string) *T { return t.find(func(o *T) bool { return (*o).id() == id }) }

func (t *table[T]) add(o *T) *T {
	*t = append(*t, o)
	return o
}

func (t *table[T]) remove(o *T) { *t = t.where(func(other *T) bool { return other != o }) }

// steps is what is yet to happen to a server or a volume.
type steps []func()

func (s *steps) then(more ...func()) { *s = append(*s, more...) }

func (s *steps) advance() {
	if len(*s) > 0 {
		next := (*s)[0]
		*s = (*s)[1:]
		next()
	}
}
