package state

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// Describe returns the record's fields by name, for tools.
func (r *Record) Describe() map[string]any {
	data := map[string]any{"settings": json.RawMessage(r.Data)}
	switch r.Kind {
	case KindLock:
		data = map[string]any{"client": string(r.Data)}
	case KindPutBlocks:
		o, blocks, _ := decodeObjectRecord(r.Data)
		data = map[string]any{"object": o.Name, "blocks": len(blocks)}
	case KindPutUser:
		data = describeUser(r.Data)
	case KindDeleteUser:
		data = map[string]any{"name": string(r.Data)}
	case KindDead:
		data = map[string]any{"bits": hex.EncodeToString(r.Data)}
	case KindImport:
		key, value, _ := splitImport(r.Data)
		data = map[string]any{"key": hex.EncodeToString(key), "value": hex.EncodeToString(value)}
		if len(key) > 0 && key[0] == prefixUser {
			data = describeUser(value)
		}
	case KindManifests:
		data = map[string]any{"manifests": json.RawMessage(r.Data)}
	case KindArchiveRun:
		var run ArchiveRun
		run.decode(&varints{rest: r.Data})
		data = map[string]any{"end": run.To, "outcome": run.Kind, "epoch": run.Epoch, "rows": run.Rows}
	case KindArchiveNote:
		name, value := splitNote(r.Data)
		data = map[string]any{"name": string(name), "bytes": len(value)}
	case KindMessage:
		data = map[string]any{"indexedKeys": len(r.Data) / keyHashBytes}
	default:
	}
	all := map[fieldSet]map[string]any{
		hasGroup:   {"groupId": r.Group},
		hasQueue:   {"topicId": r.Queue.Topic, "queue": r.Queue.ID},
		hasOffset:  {"offset": r.Offset},
		hasAddress: {"address": fmt.Sprint(r.Address)},
		hasTime:    {"time": r.Time},
		hasMessage: {"size": r.Size},
		hasItem:    {"status": r.Item.Status.String(), "due": r.Item.Due, "count": r.Item.Count, "ref": fmt.Sprint(r.Item.Ref)},
		hasData:    data,
	}
	described := map[string]any{}
	for field, values := range all {
		for name, value := range values {
			if layouts[r.Kind].fields&field != 0 {
				described[name] = value
			}
		}
	}
	return described
}
