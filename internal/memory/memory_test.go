package memory

import (
	"math"
	"runtime/debug"
	"testing"
	"testing/fstest"
)

func TestTheLowestLimitAboveTheProcessIsFound(t *testing.T) {
	const (
		v2     = "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		v1     = "37 36 0:33 / /cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 / /mem rw - cgroup cgroup rw,memory\n"
		inner  = `40 36 0:36 /pod/a\040b /m\040em ro master:9 - cgroup cgroup rw,cpu,memory` + "\n"
		none   = "9223372036854771712\n"
		limit  = "536870912\n"
		higher = "1073741824\n"
	)
	type files = map[string]string
	for _, c := range []struct {
		name, groups, mounts string
		files                files
		source               string
	}{
		{"v2", "0::/a/b\n", v2, files{"cg/a/b/memory.max": limit, "cg/a/b/memory.high": "max\n", "cg/a/memory.max": higher}, "/cg/a/b/memory.max"},
		{"an ancestor in v2", "0::/a/b:c\n", v2, files{"cg/a/b:c/memory.max": higher, "cg/a/memory.max": limit}, "/cg/a/memory.max"},
		{"a throttle", "0::/a\n", v2, files{"cg/a/memory.max": higher, "cg/a/memory.high": limit}, "/cg/a/memory.high"},
		{"a namespace", "0::/\n", v2, files{"cg/memory.max": limit}, "/cg/memory.max"},
		{"outside the namespace", "0::/../a\n", v2, files{"cg/memory.max": limit, "a/memory.max": limit}, ""},
		{"a sibling", "0::/a\n", v2, files{"cg/a/memory.max": "max\n", "cg/b/memory.max": limit}, ""},
		{"v1 beside v2", "0::/\n4:memory:/a/b\n1:cpu:/\n", v1 + v2,
			files{"mem/a/b/memory.limit_in_bytes": none, "mem/a/memory.limit_in_bytes": limit, "cg/memory.max": "4096", "cpu/memory.limit_in_bytes": "4096"}, "/mem/a/memory.limit_in_bytes"},
		{"no limit in v1", "4:memory:/\n", v1, files{"mem/memory.limit_in_bytes": none, "mem/memory.stat": "hierarchical_memory_limit " + none}, ""},
		{"a container in v1", "4:cpu,memory:/pod/a b\n", inner, files{"m em/memory.limit_in_bytes": limit}, "/m em/memory.limit_in_bytes"},
		{"a hidden ancestor", "4:memory:/pod/a b\n", inner,
			files{"m em/memory.limit_in_bytes": higher, "m em/memory.stat": "rss 1\nhierarchical_memory_limit " + limit + "total_rss 1\n"}, "/m em/memory.stat"},
		{"another group's mount", "4:memory:/pod/a bc\n", inner, files{"m em/memory.limit_in_bytes": limit}, ""},
		{"nonsense", "0::/a\n::\nx", v2 + "x - y\n", files{"cg/a/memory.max": "-1", "cg/memory.max": "lots"}, ""},
		{"no cgroups", "", "", nil, ""},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}, "proc/self/mountinfo": {Data: []byte(c.mounts)}}
		for name, text := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		var want Found
		if c.source != "" {
			want = Found{384 << 20, c.source, 512 << 20}
		}
		if got := ofCgroups(root); got != want {
			t.Errorf("%s: found %+v, want %+v", c.name, got, want)
		}
	}
}

func TestTheVariableWins(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for text, want := range map[string]Found{"3GiB": {3 << 30, variable, 3 << 30}, "off": {}} {
		t.Setenv(variable, text)
		debug.SetMemoryLimit(map[string]int64{"3GiB": 3 << 30, "off": math.MaxInt64}[text]) // as the runtime does at its start
		if got := Adopt(); got != want {
			t.Errorf("with %s, found %+v", text, got)
		}
	}
}

func TestBudgetsShrinkWithTheLimitDownToAnEighth(t *testing.T) {
	for limit, want := range map[Limit]int{0: 256, 1 << 50: 256, 2 << 30: 256, 384 << 20: 48, 1: 32} {
		if got := limit.Fit(256 << 20); got != want<<20 {
			t.Errorf("a limit of %d leaves %d bytes, want %d MiB", limit, got, want)
		}
	}
}
