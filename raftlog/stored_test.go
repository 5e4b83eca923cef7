package raftlog

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"pontoon/raftlog/internal/format"
)

var writeStored = flag.Bool("write-stored", false, "add a journal of the current format to testdata/journal")

const storedDir = "../testdata/journal"

// writeJournal leaves a record of every kind, and chunks both inline and in files.
func writeJournal(t *testing.T, dir string) {
	j, err := Open(dir, Options{SegmentBytes: testSegment})
	must(t, err)
	backlog, small := populate(t, j), mustRestore(t, j.Log(2))
	must(t, errors.Join(backlog.settle(idRange(5, 9)), backlog.log.SetLabel([]byte("orders")), backlog.log.SetUint64([]byte("CurrentTerm"), 3)))
	must(t, errors.Join(small.enqueue(2, 20), small.snapshot(0), j.Log(3).SetLabel([]byte("gone")), j.Log(3).Destroy()))
	meta, r, err := openLatest(backlog.log)
	must(t, err)
	round, err := r.Export(idRange(1, 2), 1<<20)
	must(t, errors.Join(err, r.Close(), j.Log(4).Messages().Import(meta.Index, round), j.Close(), os.Remove(filepath.Join(dir, "reserve"))))
}

func TestJournalsOfEveryFormatStillOpen(t *testing.T) {
	if *writeStored {
		writeJournal(t, fmt.Sprintf("%s/v%d", storedDir, format.Version))
	}
	for version := 1; version <= format.Version; version++ {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(fmt.Sprintf("%s/v%d", storedDir, version))))
		j, err := Open(dir, Options{SegmentBytes: testSegment, MustExist: true})
		must(t, err)
		backlog, small := mustRestore(t, j.Log(1)), mustRestore(t, j.Log(2))
		term, err := backlog.log.GetUint64([]byte("CurrentTerm"))
		got := fmt.Sprintln(j.Logs(), string(backlog.log.Label()), term, backlog.live, small.live, j.Log(4).Messages().Missing(4, idRange(1, 40)))
		must(t, errors.Join(err, backlog.verify(), small.verify(), j.Close()))
		if want := "[1 2 4] orders 3 1-4,10-60 1-2 3-40\n"; got != want {
			t.Errorf("version %d holds %q, want %q", version, got, want)
		}
	}
}
