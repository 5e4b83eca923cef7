package queue

import (
	"errors"
	"fmt"

	"pontoon/internal/binenc"
)

// version leads every command and snapshot. A new one may be written only once
// every member can read it.
const version = 1

// ErrNewerVersion means that a later release wrote the bytes.
var ErrNewerVersion = errors.New("written by a newer Pontoon; upgrade this node")

type kind uint8

const (
	kindEnqueue kind = iota + 1
	kindRemove
	kindReturn
	kindCondemn
	kindMove
	kindMoved
	kindWatermark
	kindEnlist
	kindFence
	kindFinish
	kindResolve
	kindForget
	kindPrune
	kindRetire
	kindCheckpoint
	kindUnmoved
)

// Append appends the log entry for c to b.
func Append(b []byte, c Command) []byte {
	return c.append(append(b, version, byte(c.kind())))
}

// Decode parses a log entry. An Enqueue's batch shares entry's memory.
func Decode(entry []byte) (Command, error) {
	r := binenc.NewReader(entry)
	readVersion(r)
	c := readCommand(r)
	if r.Err() == nil && r.Len() > 0 {
		r.Fail(fmt.Errorf("%d bytes follow its end", r.Len()))
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("queue command: %w", err)
	}
	return c, nil
}

func readVersion(r *binenc.Reader) {
	if v := r.Byte(); v > version {
		r.Fail(fmt.Errorf("format %d: %w", v, ErrNewerVersion))
	} else if v != version {
		r.Fail(fmt.Errorf("unknown format %d", v))
	}
}

func readCommand(r *binenc.Reader) Command {
	switch k := kind(r.Byte()); k {
	case kindEnqueue:
		return readEnqueue(r)
	case kindRemove:
		return &Remove{Refs: readRefs(r)}
	case kindReturn:
		return &Return{Messages: readList(r, readReturned)}
	case kindCondemn:
		return &Condemn{IDs: readIDs(r)}
	case kindMove:
		return readMove(r)
	case kindMoved:
		return &Moved{Number: r.Uvarint()}
	case kindUnmoved:
		return &Unmoved{Number: r.Uvarint()}
	case kindWatermark:
		return &Watermark{Marks: readMarks(r)}
	case kindEnlist:
		return &Enlist{Node: r.String(), Boot: r.Uvarint(), Active: r.Bool()}
	case kindFence:
		return &Fence{Node: r.String(), Blind: r.Bool(), Held: readList(r, readReturned)}
	case kindFinish:
		return &Finish{ID: readTxnID(r), Commit: r.Bool()}
	case kindResolve:
		return &Resolve{ID: readTxnID(r)}
	case kindForget:
		return &Forget{ID: readTxnID(r)}
	case kindPrune:
		return &Prune{Queues: readIDs(r)}
	case kindRetire:
		return &Retire{IfEmpty: r.Bool()}
	case kindCheckpoint:
		return &Checkpoint{Nonce: r.Uvarint()}
	default:
		r.Fail(fmt.Errorf("unknown kind %d", k))
		return nil
	}
}

func (*Enqueue) kind() kind    { return kindEnqueue }
func (*Remove) kind() kind     { return kindRemove }
func (*Return) kind() kind     { return kindReturn }
func (*Condemn) kind() kind    { return kindCondemn }
func (*Move) kind() kind       { return kindMove }
func (*Moved) kind() kind      { return kindMoved }
func (*Unmoved) kind() kind    { return kindUnmoved }
func (*Watermark) kind() kind  { return kindWatermark }
func (*Enlist) kind() kind     { return kindEnlist }
func (*Fence) kind() kind      { return kindFence }
func (*Finish) kind() kind     { return kindFinish }
func (*Resolve) kind() kind    { return kindResolve }
func (*Forget) kind() kind     { return kindForget }
func (*Prune) kind() kind      { return kindPrune }
func (*Retire) kind() kind     { return kindRetire }
func (*Checkpoint) kind() kind { return kindCheckpoint }

func (c *Remove) append(b []byte) []byte     { return appendRefs(b, c.Refs) }
func (c *Return) append(b []byte) []byte     { return appendList(b, c.Messages, appendReturned) }
func (c *Condemn) append(b []byte) []byte    { return appendIDs(b, c.IDs) }
func (c *Moved) append(b []byte) []byte      { return appendNumbers(b, c.Number) }
func (c *Unmoved) append(b []byte) []byte    { return appendNumbers(b, c.Number) }
func (c *Watermark) append(b []byte) []byte  { return appendNumbers(b, c.Marks[:]...) }
func (c *Finish) append(b []byte) []byte     { return binenc.AppendBool(appendTxnID(b, c.ID), c.Commit) }
func (c *Resolve) append(b []byte) []byte    { return appendTxnID(b, c.ID) }
func (c *Forget) append(b []byte) []byte     { return appendTxnID(b, c.ID) }
func (c *Prune) append(b []byte) []byte      { return appendIDs(b, c.Queues) }
func (c *Retire) append(b []byte) []byte     { return binenc.AppendBool(b, c.IfEmpty) }
func (c *Checkpoint) append(b []byte) []byte { return appendNumbers(b, c.Nonce) }

func (c *Enlist) append(b []byte) []byte {
	return binenc.AppendBool(appendNumbers(binenc.AppendString(b, c.Node), c.Boot), c.Active)
}

func (c *Fence) append(b []byte) []byte {
	return appendList(binenc.AppendBool(binenc.AppendString(b, c.Node), c.Blind), c.Held, appendReturned)
}

func (c *Move) append(b []byte) []byte {
	b = binenc.AppendVarint(append(b, byte(c.Reason)), c.At)
	return appendRefs(appendIDs(b, c.Targets), c.Refs)
}

func readMove(r *binenc.Reader) *Move {
	return &Move{Reason: Reason(r.Byte()), At: r.Varint(), Targets: readIDs(r), Refs: readRefs(r)}
}

func (c *Enqueue) append(b []byte) []byte {
	b = binenc.AppendVarint(appendNumbers(appendSender(b, c.Sender), c.Boot, c.Seq, c.Floor), c.At)
	b = appendNumbers(b, uint64(c.Count), c.Bytes, uint64(c.Priorities), uint64(c.Window))
	b = appendList(binenc.AppendBool(b, c.Timed), c.Tags, appendTag)
	b = binenc.AppendBool(b, c.Txn != nil)
	if t := c.Txn; t != nil {
		b = appendNumbers(appendTxnID(b, t.ID), t.Decider, t.Epoch)
		b = binenc.AppendBool(appendRefs(appendIDs(binenc.AppendBool(b, t.Decide), t.Others), t.Acks), t.Replaceable)
	}
	return append(b, c.Batch...)
}

func readEnqueue(r *binenc.Reader) *Enqueue {
	c := &Enqueue{
		Origin: Origin{Sender: readSender(r), Boot: r.Uvarint(), Seq: r.Uvarint(), Floor: r.Uvarint()},
		At:     r.Varint(), Count: uint32(r.Uvarint()), Bytes: r.Uvarint(), Priorities: uint16(r.Uvarint()), Window: uint32(r.Uvarint()),
		Timed: r.Bool(), Tags: readList(r, readTag),
	}
	if r.Bool() {
		c.Txn = &TxnPart{
			ID: readTxnID(r), Decider: r.Uvarint(), Epoch: r.Uvarint(),
			Decide: r.Bool(), Others: readIDs(r), Acks: readRefs(r), Replaceable: r.Bool(),
		}
	}
	c.Batch = r.Rest()
	if int64(c.Count) > int64(len(c.Batch)) {
		r.Fail(fmt.Errorf("%d messages cannot fit in %d bytes", c.Count, len(c.Batch)))
	}
	for i, t := range c.Tags {
		if t.Position >= c.Count || i > 0 && t.Position <= c.Tags[i-1].Position {
			r.Fail(fmt.Errorf("tag for position %d is out of place", t.Position))
		}
	}
	return c
}
