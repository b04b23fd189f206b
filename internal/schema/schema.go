// Package schema describes the files of a tree as JSON Schema, so that editors
// can complete and explain keys. It requires no key, since an overlay may supply any.
package schema

import (
	"encoding/json"
	"reflect"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// Names returns the kinds of file that have a schema.
func Names() []string { return []string{"manifest", "overlay", "vm"} }

// Taplo is the .taplo.toml that ties the schemas, in schemas/, to the files.
const Taplo = `# For editors that use Taplo. The schemas come from ` + "`orca schema`" + `.
[[rule]]
include = ["manifests/*/*.toml"]
schema.path = "./schemas/manifest.json"

[[rule]]
include = ["overlays/*/overlay.toml"]
schema.path = "./schemas/overlay.json"

[[rule]]
include = ["vms/*.toml"]
schema.path = "./schemas/vm.json"
`

type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int64             `json:"minimum,omitempty"`
	Maximum     *int64             `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Others      json.RawMessage    `json:"additionalProperties,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
}

// For returns the schema of one of Names.
func For(name string) []byte {
	var s *schema
	switch name {
	case "manifest":
		service, job := &schema{Ref: "#/definitions/service"}, &schema{Ref: "#/definitions/job"}
		tables := func(what string, one *schema) *schema {
			return &schema{Description: "One " + what + ", or several.", AnyOf: []*schema{{Type: []string{"array"}, Items: one}, one}}
		}
		s = &schema{
			AnyOf:       []*schema{table(map[string]*schema{"service": tables("service", service), "job": tables("job", job)}), service},
			Definitions: map[string]*schema{"service": of(reflect.TypeFor[tree.Service]()), "job": of(reflect.TypeFor[tree.Job]())},
		}
	case "vm":
		s = table(map[string]*schema{"vm": of(reflect.TypeFor[tree.VM]())})
	default:
		s = of(reflect.TypeFor[tree.Overlay]())
	}
	s.Dialect, s.Title = "http://json-schema.org/draft-07/schema#", "orca "+name
	data, _ := json.MarshalIndent(s, "", "  ") // it holds only text and numbers
	return append(data, '\n')
}

func table(properties map[string]*schema) *schema {
	return &schema{Type: []string{"object"}, Properties: properties, Others: json.RawMessage("false")}
}

func of(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[resource.Text](), reflect.TypeFor[tree.Scalar]():
		return &schema{Type: []string{"string", "number", "boolean"}}
	case reflect.TypeFor[tree.Words]():
		return &schema{AnyOf: []*schema{of(reflect.TypeFor[[]resource.Text]()), of(reflect.TypeFor[string]())}}
	case reflect.TypeFor[resource.Replicas]():
		return &schema{AnyOf: []*schema{of(reflect.TypeFor[int]()), {Enum: []string{"auto"}}}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return of(t.Elem())
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: of(t.Elem())}
	case reflect.Map:
		others, _ := json.Marshal(of(t.Elem()))
		return &schema{Type: []string{"object"}, Others: others}
	case reflect.Int:
		least, most := tree.Bounds(t)
		return &schema{Type: []string{"integer"}, Minimum: &least, Maximum: &most}
	case reflect.Float64:
		return &schema{Type: []string{"number"}}
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.String:
		return &schema{Type: []string{"string"}}
	}
	properties := map[string]*schema{}
	for _, k := range tree.KeysOf(t) {
		s := of(k.Type)
		s.Description = k.Doc
		if k.Enum != nil {
			s.AnyOf = []*schema{{Enum: k.Enum}, {Pattern: `\$\{`}}
		}
		properties[k.Name] = s
	}
	return table(properties)
}
