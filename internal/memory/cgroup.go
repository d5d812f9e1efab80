package memory

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// unlimited is below the number by which cgroup v1 says so, whatever the size of a page.
const unlimited = 1 << 62

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// ofCgroups returns the lowest limit of the process's cgroup and its ancestors. What cannot be read sets none.
// A cgroup counts the page cache and the sockets' buffers too, so a quarter is left for those.
func ofCgroups(root fs.FS) (lowest Found) {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, strings.TrimPrefix(name, "/"))
		return string(text)
	}
	consider := func(source, text string) {
		bytes, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64) // v2 says "max" for none
		if err == nil && bytes > 0 && bytes < unlimited && (lowest.Bytes == 0 || bytes < lowest.Bytes) {
			lowest = Found{Limit(bytes - bytes/4), source, bytes}
		}
	}
	group, v1 := memoryGroup(read("/proc/self/cgroup"))
	files := []string{"memory.max", "memory.high"}
	if v1 {
		files = []string{"memory.limit_in_bytes"}
	}
	for _, dir := range groupDirs(read("/proc/self/mountinfo"), group, v1) {
		for _, name := range files {
			consider(path.Join(dir.path, name), read(path.Join(dir.path, name)))
		}
		if stat := path.Join(dir.path, "memory.stat"); v1 && dir.top { // it tells of ancestors that a container does not show
			_, rest, _ := strings.Cut(read(stat), "hierarchical_memory_limit ")
			number, _, _ := strings.Cut(rest, "\n")
			consider(stat, number)
		}
	}
	return lowest
}

// memoryGroup finds the process's group in /proc/self/cgroup. Where both versions are mounted, v1 has the controller if it lists it.
func memoryGroup(list string) (group string, v1 bool) {
	for line := range strings.Lines(list) {
		switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
		case len(fields) < 3:
		case namesMemory(fields[1]):
			return fields[2], true
		case fields[0] == "0":
			group = fields[2]
		}
	}
	return group, false
}

func namesMemory(list string) bool { return slices.Contains(strings.Split(list, ","), "memory") }

type groupDir struct {
	path string
	top  bool // of its mount
}

// groupDirs returns the directories of a group and its ancestors, in each mount that shows it. A mount may begin below
// the hierarchy's root.
func groupDirs(mountInfo, group string, v1 bool) (dirs []groupDir) {
	if !path.IsAbs(group) || path.Clean(group) != group { // one outside the process's namespace has ".."
		return nil
	}
	for line := range strings.Lines(mountInfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		} else if wanted := v1 && system[0] == "cgroup" && namesMemory(system[2]) || !v1 && system[0] == "cgroup2"; !wanted {
			continue
		}
		shown, point := strings.TrimSuffix(mountEscapes.Replace(mount[3]), "/"), mountEscapes.Replace(mount[4])
		below, inside := strings.CutPrefix(group+"/", shown+"/")
		for at := path.Clean("/" + below); inside; at, inside = path.Dir(at), at != "/" {
			dirs = append(dirs, groupDir{path.Join(point, at), at == "/"})
		}
	}
	return dirs
}
