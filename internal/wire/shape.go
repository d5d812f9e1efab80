package wire

import "fmt"

// Each of these takes far more memory once it is decoded than its text does: "0," in a list of structs is a whole struct.
const (
	jsonObjectsMax = 1 << 16 // inside the body, so that it can name every queue of the widest topic
	jsonEntriesMax = 1 << 17 // of all lists together
	jsonMembersMax = 1 << 16 // of one object, which may become a map
	jsonDepthMax   = 100
)

// CheckShape refuses a JSON body that would take too much memory to decode. It allocates nothing, and leaves
// syntax to the decoder, which reads the whole text before it builds anything.
func CheckShape(body []byte) error {
	const inList = -1
	var open [jsonDepthMax + 1]int32 // for each depth, inList or the members so far
	depth, objects, entries, listBegins := 0, -1, 0, false
	for i := 0; i < len(body); i++ {
		c := body[i]
		if c <= ' ' {
			continue
		} else if listBegins && c != ']' || c == ',' && open[depth] == inList {
			if entries++; entries > jsonEntriesMax {
				return fmt.Errorf("the request body has more than %d entries in its lists", jsonEntriesMax)
			}
		}
		switch listBegins = c == '['; c {
		case '"':
			for i++; i < len(body) && body[i] != '"'; i++ {
				if body[i] == '\\' {
					i++
				}
			}
		case '[', '{':
			if depth++; depth > jsonDepthMax {
				return fmt.Errorf("the request body is nested more than %d deep", jsonDepthMax)
			} else if open[depth] = inList; c == '[' {
				continue
			}
			if open[depth], objects = 0, objects+1; objects > jsonObjectsMax {
				return fmt.Errorf("the request body has more than %d objects", jsonObjectsMax)
			}
		case ']', '}':
			depth = max(depth-1, 0)
		case ':':
			if open[depth] == inList {
				continue
			} else if open[depth]++; open[depth] > jsonMembersMax {
				return fmt.Errorf("an object in the request body has more than %d members", jsonMembersMax)
			}
		}
	}
	return nil
}
