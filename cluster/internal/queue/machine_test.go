package queue

import (
	"bytes"
	"errors"
	"testing"
)

// player numbers the commands of one node.
type player struct {
	*Machine
	t   *testing.T
	seq uint64
}

func newPlayer(t *testing.T) *player { return &player{Machine: New(), t: t} }

func (p *player) enqueue(cmd Enqueue, want Result) *Enqueue {
	p.t.Helper()
	p.seq++
	cmd.Origin = Origin{Sender: Sender{Node: "a"}, Seq: p.seq}
	p.expect(&cmd, want)
	return &cmd
}

func (p *player) expect(cmd Command, want Result) {
	p.t.Helper()
	if got := p.Apply(cmd).Result; got != want {
		p.t.Fatalf("%+v gave result %d, want %d", cmd, got, want)
	}
}

func txn(number uint64) TxnID { return TxnID{Node: "a", Number: number} }

func TestResolvedTransactionCannotCommit(t *testing.T) {
	p := newPlayer(t)
	p.expect(&Resolve{ID: txn(5)}, Aborted)
	refused := p.enqueue(Enqueue{Count: 1, Txn: &TxnPart{ID: txn(5), Decide: true}}, Aborted)
	p.expect(refused, Aborted) // a resend hears the same
	p.enqueue(Enqueue{Count: 1, Txn: &TxnPart{ID: txn(6), Decide: true, Others: []uint64{9}}}, OK)
	p.expect(&Resolve{ID: txn(6)}, OK)
	if !p.OwesOthers() || p.Live().Len() != 1 {
		t.Errorf("owes others: %v, live: %v", p.OwesOthers(), p.Live())
	}
}

func TestTransactionMustHoldWhatItAcknowledges(t *testing.T) {
	p := newPlayer(t)
	p.enqueue(Enqueue{Count: 2}, OK)
	ack := func(id, epoch uint64, replaceable bool) Enqueue {
		return Enqueue{Txn: &TxnPart{ID: txn(p.seq), Decide: true, Epoch: epoch, Acks: []Ref{{ID: id}}, Replaceable: replaceable}}
	}
	p.enqueue(ack(1, 0, false), OK)
	p.enqueue(ack(1, 0, false), NotHeld)
	p.enqueue(ack(1, 0, true), OK)
	p.expect(&Fence{Node: "a"}, OK)
	p.enqueue(ack(2, 0, false), NotHeld)
	p.enqueue(ack(2, 1, false), OK)
}

func TestBlindFenceMarksOnlyWhatMayHaveLeft(t *testing.T) {
	p := newPlayer(t)
	p.enqueue(Enqueue{Count: 10}, OK)
	p.expect(&Enlist{Node: "b", Active: true}, OK)
	p.expect(&Watermark{Marks: [Priorities]uint64{4}}, OK)
	p.expect(&Fence{Node: "b", Blind: true}, OK)
	if below, above := p.DeliveryCount(3, 0), p.DeliveryCount(4, 0); below != 1 || above != 0 || p.Redelivery(3).Attempts != 0 {
		t.Errorf("delivery counts %d and %d about the watermark, want 1 and 0", below, above)
	}
}

func TestRetiredQueueTakesNothing(t *testing.T) {
	p := newPlayer(t)
	stored := p.enqueue(Enqueue{Count: 1}, OK)
	p.expect(&Retire{IfEmpty: true}, NotEmpty)
	p.expect(&Retire{}, OK)
	p.expect(stored, OK)
	p.enqueue(Enqueue{Count: 1}, Retired)
}

func TestAgesStayCloseInBoundedSpace(t *testing.T) {
	const day = 86_400
	p := newPlayer(t)
	for second := range int64(day) {
		p.enqueue(Enqueue{Count: 1, At: second * 1000}, OK)
	}
	if len(p.arrivals) > maxArrivals {
		t.Fatalf("%d arrival times", len(p.arrivals))
	}
	for id := uint64(1); id <= day; id++ {
		age, told := day-int64(id-1), day-p.Arrival(id)/1000
		if told < age || told > age+age/5+1 {
			t.Fatalf("a message of %d s is said to be %d s old", age, told)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	newer := []byte{version + 1, byte(kindRetire), 0}
	_, decodeErr := Decode(newer)
	_, restoreErr := Restore(newer, nil)
	if !errors.Is(decodeErr, ErrNewerVersion) || !errors.Is(restoreErr, ErrNewerVersion) {
		t.Errorf("got %v and %v", decodeErr, restoreErr)
	}
}

// FuzzCommand holds that no entry panics a replica, or leaves one that cannot be restored.
func FuzzCommand(f *testing.F) {
	for _, cmd := range []Command{
		&Enqueue{Origin: Origin{Seq: 1}, Count: 1, Tags: []Tag{{LastValue: Hash{1}}}, Txn: &TxnPart{Acks: []Ref{{ID: 1}}}, Batch: []byte{0}},
		&Remove{Refs: []Ref{{ID: 1}}}, &Move{Targets: []uint64{1}, Refs: []Ref{{ID: 2}}}, &Fence{Held: []Returned{{ID: 1}}},
		&Condemn{IDs: []uint64{1}}, &Watermark{}, &Enlist{}, &Finish{}, &Resolve{}, &Forget{}, &Prune{}, &Retire{}, &Checkpoint{}, &Unmoved{},
	} {
		f.Add(Append(nil, cmd))
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		_, _ = Restore(entry, nil)
		cmd, err := Decode(entry)
		if err != nil {
			return
		}
		p := newPlayer(t)
		p.enqueue(Enqueue{Count: 3}, OK)
		p.Apply(cmd)
		state, live := p.Snapshot()
		restored, err := Restore(state, live)
		if err != nil {
			t.Fatal(err)
		}
		if again, _ := restored.Snapshot(); !bytes.Equal(again, state) {
			t.Error("a restored machine has another snapshot")
		}
	})
}
