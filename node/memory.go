package node

import (
	"io/fs"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

// LimitMemory makes Go's collector work harder as the process nears the memory
// limit of its cgroup, so that a container is not killed for garbage. It returns
// the soft limit it set, or 0 if there is no cgroup limit or GOMEMLIMIT is set.
//
// The limit holds for the whole process, so Start leaves this to the program.
func LimitMemory() int64 {
	if os.Getenv("GOMEMLIMIT") != "" {
		return 0
	}
	limit := cgroupMemory(os.DirFS("/")) / 100 * heapSharePercent
	if limit > 0 {
		debug.SetMemoryLimit(limit)
	}
	return limit
}

// cgroupMemory returns the tightest limit on this process's cgroup or its
// ancestors, or 0.
func cgroupMemory(root fs.FS) int64 {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // no file, no limit
	var tightest int64
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		mount, file := "sys/fs/cgroup", "memory.max"
		if strings.Contains(fields[1], "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if fields[1] != "" {
			continue
		}
		for dir := path.Clean("/" + fields[2]); ; dir = path.Dir(dir) {
			if n := readLimit(root, path.Join(mount, dir, file)); n > 0 && (tightest == 0 || n < tightest) {
				tightest = n
			}
			if dir == "/" {
				break
			}
		}
	}
	return tightest
}

func readLimit(root fs.FS, name string) int64 {
	const unlimited = 1 << 62 // cgroup v1 spells "max" as a number above this
	text, _ := fs.ReadFile(root, name)
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || n >= unlimited {
		return 0
	}
	return n
}
