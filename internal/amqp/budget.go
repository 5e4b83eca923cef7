package amqp

import (
	"slices"
	"sync"
	"time"
)

// Budget bounds the memory of incoming messages that span several frames, from
// the first frame until the handler releases the Hold.
//
// While it is spent, a connection in the middle of such a message is not read.
// Nobody knows a message's size in advance, so all of them could be stuck half
// way; therefore one connection at a time has the turn, and may finish its
// message regardless. The peak is about the budget plus twice the largest
// message, whose chunks are joined at the end.
//
// The session window cannot do this job: some clients start a message only when
// all its frames fit in the window, and others misread a window that shrinks.
type Budget struct {
	limit int64

	mu         sync.Mutex
	unfinished int64
	held       int64
	turn       *account
	deadline   time.Time // for the turn's next progress
	progress   int64
	waiting    []*account // oldest first
}

// NewBudget returns a budget of the given size.
func NewBudget(bytes int64) *Budget { return &Budget{limit: bytes} }

// Used returns the bytes of unfinished and held messages.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.unfinished + b.held
}

// Hold is a complete message's share of a Budget. The zero Hold holds nothing.
type Hold struct {
	budget *Budget
	bytes  int64
}

// Release gives the share back. Call it once.
func (h Hold) Release() {
	if b := h.budget; b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.held -= h.bytes
		b.admit()
	}
}

func (b *Budget) spent() bool { return b.unfinished+b.held >= b.limit }

// admit wakes the connections that may read on. While handlers hold much there
// is no turn: their releases will bring progress.
func (b *Budget) admit() {
	if b.turn == nil && len(b.waiting) > 0 && b.spent() && b.held <= b.limit/2 {
		b.turn, b.progress, b.deadline = b.waiting[0], 0, time.Now().Add(maxTurnStall)
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(a *account) bool {
		if a.mustWait() {
			return false
		}
		close(a.admitted)
		return true
	})
}

// account is one connection's part of a Budget, and is guarded by its mutex.
type account struct {
	budget     *Budget
	unfinished int64
	admitted   chan struct{}
}

func (a *account) mustWait() bool { return a.unfinished > 0 && a.budget.spent() && a.budget.turn != a }

// await blocks until the connection may be read, or until stop closes, after
// which all its messages are dropped. If it has the turn, await returns the
// time by which it must make progress.
func (a *account) await(stop <-chan struct{}) (deadline time.Time) {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.mustWait() {
		admitted := make(chan struct{})
		a.admitted, b.waiting = admitted, append(b.waiting, a)
		b.admit()
		b.mu.Unlock()
		select {
		case <-admitted:
		case <-stop:
		}
		b.mu.Lock()
	}
	if b.turn == a {
		return b.deadline
	}
	return time.Time{}
}

// charge counts bytes that have arrived, unless the overdraft is used up.
func (a *account) charge(n int64) bool {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.unfinished+n > b.limit+maxOverdraft {
		return false
	}
	a.unfinished += n
	b.unfinished += n
	if b.turn == a {
		if b.progress += n; b.progress >= minTurnProgress {
			b.progress, b.deadline = 0, time.Now().Add(maxTurnStall)
		}
	}
	return true
}

// finish turns the n bytes charged for a message into a Hold.
func (a *account) finish(n int64) Hold {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	a.unfinished -= n
	b.unfinished -= n
	b.held += n
	if b.turn == a {
		b.turn = nil
	}
	b.admit()
	return Hold{b, n}
}
