package resource

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
)

// Flatten returns each value that the spec sets, under its dotted key, such as
// "resources.memory" or "env.TZ". Text is as it is, and any other value is
// JSON. An empty list or table counts as absent, as it does on the controller.
//
// Receipts hold a hash of the result, so a change to this form would restart
// every service that the change affects.
func (s *Spec) Flatten() map[string]string {
	flat := map[string]string{}
	flatten(flat, "", reflect.ValueOf(s).Elem())
	return flat
}

func flatten(flat map[string]string, key string, v reflect.Value) {
	below := func(name string) string { return strings.TrimPrefix(key+"."+name, ".") }
	switch v.Kind() {
	case reflect.Pointer:
		flatten(flat, key, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if !v.Field(i).IsZero() {
				name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
				flatten(flat, below(name), v.Field(i))
			}
		}
	case reflect.Map:
		for name, value := range v.Seq2() {
			flatten(flat, below(name.String()), value)
		}
	case reflect.String:
		flat[key] = v.String()
	default:
		if v.Kind() == reflect.Slice && v.Len() == 0 {
			return
		}
		var buf bytes.Buffer
		enc := json.NewEncoder(&buf)
		enc.SetEscapeHTML(false)
		_ = enc.Encode(v.Interface()) // lists of strings, booleans and finite numbers cannot fail
		flat[key] = strings.TrimSpace(buf.String())
	}
}
