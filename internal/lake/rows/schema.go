package rows

import "github.com/varvemq/varve/internal/lake/rows/typed"

// Schema says how to decode a topic's bodies into columns.
type Schema = typed.Schema

// LoadSchema reads a schema file: x.json, x.avsc, or x.desc#package.Message.
func LoadSchema(name string) (*Schema, error) { return typed.Load(name) }
