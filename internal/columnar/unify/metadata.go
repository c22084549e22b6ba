package unify

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
)

// pandasKey is where pandas describes a frame, in a schema's metadata.
const pandasKey = "pandas"

// commonMetadata returns the pairs of a that b agrees with. Any other is untrue of some rows.
func commonMetadata(a, b arrow.Metadata) arrow.Metadata {
	var keys, values []string
	for i, key := range a.Keys() {
		if agrees(b, key, a.Values()[i]) {
			keys, values = append(keys, key), append(values, a.Values()[i])
		}
	}
	return arrow.NewMetadata(keys, values)
}

func droppedKeys(from, to arrow.Metadata) (keys []string) {
	for i, key := range from.Keys() {
		if !agrees(to, key, from.Values()[i]) {
			keys = append(keys, key)
		}
	}
	return keys
}

func droppedInFields(from, to []arrow.Field) (keys []string) {
	indices, _ := pair(to, from)
	for i, index := range indices {
		if len(from) == 1 && len(to) == 1 { // the item of a list has any name
			index = 0
		} else if index < 0 {
			continue
		}
		keys = append(keys, droppedKeys(from[index].Metadata, to[i].Metadata)...)
		was, _ := from[index].Type.(arrow.NestedType)
		if is, ok := to[i].Type.(arrow.NestedType); ok && was != nil {
			keys = append(keys, droppedInFields(was.Fields(), is.Fields())...)
		}
	}
	return keys
}

func agrees(m arrow.Metadata, key, value string) bool {
	own, ok := m.GetValue(key)
	return ok && (own == value || key == pandasKey && sameFrames(own, value))
}

// A frame is the part of pandas' metadata that decides how columns are read. The rest varies
// with the rows and the version.
type frame struct {
	// IndexColumns has names of columns, or a range that stands for one.
	IndexColumns []json.RawMessage `json:"index_columns"`
	Columns      []struct {
		Name       json.RawMessage `json:"name"`
		PandasType string          `json:"pandas_type"`
		NumpyType  string          `json:"numpy_type"`
	} `json:"columns"`
}

type rowRange struct {
	Kind        string
	Name        *string
	Start, Step int64
}

func rangeOf(index json.RawMessage) (r rowRange, ok bool) {
	err := json.Unmarshal(index, &r)
	return r, err == nil && r.Kind == "range"
}

func isRange(index json.RawMessage) bool {
	_, ok := rangeOf(index)
	return ok
}

func sameFrames(a, b string) bool {
	var frames [2]frame
	for i, text := range []string{a, b} {
		if json.Unmarshal([]byte(text), &frames[i]) != nil {
			return false
		}
		frames[i].IndexColumns = slices.DeleteFunc(frames[i].IndexColumns, isRange)
	}
	return reflect.DeepEqual(frames[0], frames[1])
}

// WithoutRowLabels removes a pandas index that is kept only as a range in the metadata. That labels
// rows by their position, and so would label other rows once they have moved. The notice says
// so. Nothing changes, and the notice is empty, if the index just counts from 0.
func WithoutRowLabels(schema *arrow.Schema) (_ *arrow.Schema, notice string) {
	meta := schema.Metadata()
	text, _ := meta.GetValue(pandasKey)
	var described frame
	var whole map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &described) != nil || json.Unmarshal([]byte(text), &whole) != nil || len(described.IndexColumns) != 1 {
		return schema, ""
	}
	r, ok := rangeOf(described.IndexColumns[0])
	if !ok || r.Name == nil && r.Start == 0 && r.Step == 1 {
		return schema, ""
	}
	whole["index_columns"] = json.RawMessage("[]")
	without, _ := json.Marshal(whole) // cannot fail for what was just read
	values := slices.Clone(meta.Values())
	values[meta.FindKey(pandasKey)] = string(without)
	name := ""
	if r.Name != nil {
		name = fmt.Sprintf(" %q", *r.Name)
	}
	return arrow.NewSchema(schema.Fields(), new(arrow.NewMetadata(meta.Keys(), values))),
		fmt.Sprintf("the pandas index%s was left out, as it is only a range in the metadata; to keep it, make it a column with reset_index()", name)
}
