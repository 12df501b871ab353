// Takes each record's id from a field of its Avro value, behind Schema Registry's prefix.
package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"weirlog"

	"github.com/linkedin/goavro/v2"
)

// Plugin is the stage's config table.
type Plugin struct {
	// Field is a string or bytes at the top of every schema.
	Field string `json:"field"`
	// Schemas is a JSON object that has each schema under its id.
	Schemas string `json:"schemas"`

	codecs map[uint32]*goavro.Codec
}

func (plugin *Plugin) Prepare() (err error) {
	var schemas map[uint32]json.RawMessage
	if err := json.Unmarshal([]byte(plugin.Schemas), &schemas); err != nil {
		return fmt.Errorf("schemas: %w", err)
	}
	plugin.codecs = map[uint32]*goavro.Codec{}
	for id, schema := range schemas {
		if plugin.codecs[id], err = goavro.NewCodec(string(schema)); err != nil {
			return fmt.Errorf("schema %d: %w", id, err)
		}
	}
	return nil
}

func (plugin *Plugin) ID(record *weirlog.Record) ([]byte, error) {
	if record.Value == nil {
		return nil, nil
	}
	if len(record.Value) < 5 || record.Value[0] != 0 {
		return nil, errors.New("the value lacks Schema Registry's prefix")
	}
	schema := binary.BigEndian.Uint32(record.Value[1:])
	codec := plugin.codecs[schema]
	if codec == nil {
		return nil, fmt.Errorf("schema %d is not in the config", schema)
	}
	decoded, _, err := codec.NativeFromBinary(record.Value[5:])
	if err != nil {
		return nil, fmt.Errorf("the value does not fit schema %d: %w", schema, err)
	}
	fields, _ := decoded.(map[string]any)
	id, _ := fields[plugin.Field].([]byte)
	if text, ok := fields[plugin.Field].(string); ok {
		id = []byte(text)
	}
	if len(id) == 0 {
		return nil, fmt.Errorf("the field %s holds no id", plugin.Field)
	}
	return weirlog.NormalizeUUID(id), nil
}

func init() { weirlog.Register(&Plugin{}, weirlog.Value) }

func main() {}
