package wal

import (
	"pontoon/internal/disk"
	"pontoon/raftlog/internal/format"
)

// A pageWriter appends to the newest segment in whole pages, which is what a disk
// takes without the page cache. So it writes the start of the last page again each time.
type pageWriter struct {
	tail []byte // that start
	buf  []byte // from disk.Pages
}

// begin is for a segment that has only its header.
func (p *pageWriter) begin() { p.tail = append(p.tail[:0], format.Header(segmentMagic)...) }

// resume is for a segment that an earlier process wrote.
func (p *pageWriter) resume(seg *segment) error {
	p.tail = make([]byte, seg.end%disk.PageBytes)
	at := seg.end - int64(len(p.tail))
	_, err := seg.file.ReadAt(p.tail, at)
	return format.ReadError(seg.path, at, err)
}

// writeFrame makes a frame durable at the end of seg. After an error it may be called again.
func (p *pageWriter) writeFrame(seg *segment, frame []Write, length int) (err error) {
	if need := min(len(p.tail)+frameHeaderBytes+length, maxWriteBytes); need > len(p.buf) {
		p.buf = disk.Pages(min(2*need, maxWriteBytes))
	}
	at, filled := seg.end-int64(len(p.tail)), 0
	put := func(b []byte) {
		for len(b) > 0 && err == nil {
			n := copy(p.buf[filled:], b)
			if filled, b = filled+n, b[n:]; len(b) > 0 {
				err = seg.file.WriteThrough(p.buf, at)
				at, filled = at+int64(filled), 0
			}
		}
	}
	put(p.tail)
	put(seg.frameHeader(seg.end, length, sumRecords(frame)))
	for _, write := range frame {
		put(write.head)
		put(write.data)
	}
	if err != nil {
		return err
	}
	pages := p.buf[:min(int64(disk.WholePages(filled)), seg.size-at)]
	clear(pages[filled:])
	if err := seg.file.WriteThrough(pages, at); err != nil {
		return err
	}
	p.tail = append(p.tail[:0], pages[filled-filled%disk.PageBytes:filled]...)
	return nil
}
