package archive

import (
	"reflect"
	"testing"
)

func FuzzMarks(f *testing.F) {
	f.Add("7.1.broker.a", "0:12,3:1,0:5")
	f.Fuzz(func(t *testing.T, name, value string) {
		marks, err := ParseMarks(map[string]string{markNext + name: value})
		if err != nil {
			return
		} else if again, err := ParseMarks(Marks{}.changes(marks)); err != nil || !reflect.DeepEqual(again, marks) {
			t.Fatalf("%v comes back as %v, %v", marks, again, err)
		}
	})
}
