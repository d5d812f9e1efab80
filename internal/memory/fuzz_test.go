package memory

import (
	"path"
	"testing"
	"testing/fstest"
)

func FuzzCgroups(f *testing.F) {
	f.Add("0::/a\n", "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n", "536870912\n")
	f.Add("4:cpu,memory:/pod/a b/a\n", `40 36 0:36 /pod/a\040b /cg ro - cgroup cgroup rw,memory`, "rss 1\nhierarchical_memory_limit 4096\n")
	f.Fuzz(func(t *testing.T, groups, mounts, limit string) {
		if len(groups)*len(mounts) > 1<<20 { // each mount is tried with each ancestor
			return
		}
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(groups)}, "proc/self/mountinfo": {Data: []byte(mounts)}}
		for _, name := range []string{"cg/memory.stat", "cg/memory.high", "cg/a/memory.max", "cg/a/memory.limit_in_bytes"} {
			root[name] = &fstest.MapFile{Data: []byte(limit)}
		}
		if found := ofCgroups(root); found != (Found{}) && (found.Limit <= 0 || int64(found.Limit) > found.Bytes || root[path.Clean("/" + found.Source)[1:]] == nil) {
			t.Fatalf("it finds %+v", found)
		}
	})
}
