package node

import (
	"io/fs"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
)

const (
	// usualMemory is where the collector stops letting garbage double the heap.
	// It leaves room under 1 GiB for a few of the largest messages to arrive at once.
	usualMemory = 640 << 20
	// leastHeadroom is the garbage always allowed, so that collections stay apart.
	leastHeadroom = 64 << 20
	// leastGarbage is what a small heap grows by between collections. By Go's rule
	// alone it is collected several times a second, and confirms wait each time.
	leastGarbage = 24 << 20
)

// LimitMemory keeps Go's soft memory limit a little above what the process
// needs, so that a burst of large messages leaves little garbage, and below the
// limit of its cgroup, so that a container is not killed for it. Unless GOGC is
// set, it also has a small heap collected less often. It returns the most that
// the cgroup allows Go, or 0. If GOMEMLIMIT is set, it does nothing.
//
// The limit holds for the whole process, so Start leaves this to the program.
func LimitMemory() int64 {
	if os.Getenv("GOMEMLIMIT") != "" {
		return 0
	}
	ceiling := cgroupMemory(os.DirFS("/")) / 100 * heapSharePercent
	followHeap(ceiling)
	return ceiling
}

// followHeap sets the limit now, and again after each collection.
func followHeap(ceiling int64) {
	use := readMemoryUse()
	debug.SetMemoryLimit(use.limit(ceiling))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(use.growthPercent())
	}
	runtime.AddCleanup(new(*byte), followHeap, ceiling)
}

// memoryUse is what the last collection found.
type memoryUse struct {
	needed    int64 // the live heap, stacks and the runtime's own
	live      int64 // the live heap and stacks, by which Go paces itself
	scannable int64 // the part with pointers, which is what a collection costs
}

func readMemoryUse() memoryUse {
	read := func(name string) int64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	heap := read("/memory/classes/heap/objects:bytes") + read("/memory/classes/heap/free:bytes") + read("/memory/classes/heap/released:bytes")
	beside := max(0, read("/memory/classes/total:bytes")-heap)
	live := read("/gc/heap/live:bytes")
	return memoryUse{needed: live + beside, live: live + read("/gc/scan/stack:bytes"), scannable: read("/gc/scan/total:bytes")}
}

// growthPercent is GOGC. Go takes no heap for smaller than 4 MiB.
func (u memoryUse) growthPercent() int { return int(max(100, 100*leastGarbage/max(u.live, 4<<20))) }

// limit gives garbage as much room as it takes to pay for collecting it.
// Message bodies hold no pointers, so they earn none.
func (u memoryUse) limit(ceiling int64) int64 {
	limit := max(usualMemory, u.needed+max(u.scannable/2, leastHeadroom))
	if ceiling > 0 {
		return min(limit, ceiling)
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
