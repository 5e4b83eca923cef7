package wire

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"time"

	"pontoon/cluster/internal/dispatch"
	"pontoon/cluster/internal/group"
	"pontoon/cluster/internal/peer"
)

// Request is an operator's question, or order, to the node that has a queue.
// These are rare, so they travel as gob.
type Request struct {
	Verb   Verb
	Queues []uint64 // only Describe takes more than one

	IfUnused, IfEmpty bool   // Retire
	From, End         uint64 // Export and Purge: ids from From and below End; 0 is the queue's end
	Limit             int    // Export: at most this many messages, if not 0
	Nonce             uint64 // Digest: the checkpoint
}

// Verb says what a Request asks.
type Verb uint8

// The verbs. Digest goes to each replica, the others to the leader.
const (
	Describe Verb = iota + 1
	Purge
	Retire
	Export
	Digest
)

// Reply is the answer for one queue.
type Reply struct {
	Objection Objection

	Description Description
	Purged      int
	Messages    []StoredMessage
	Next, End   uint64 // Export and Purge: where to go on
	Index       uint64
	Digest      []byte
}

// Objection is why a Request was not carried out.
type Objection uint8

// The objections.
const (
	NoObjection Objection = iota
	NotLeader
	HasConsumers
	HasMessages
	MissedCheckpoint
)

// Description is a queue as its leader sees it.
type Description struct {
	Leader                 peer.ID
	Members                []group.Member
	Ready, Held, Scheduled int
	Prepared               int // parts of transactions that await their decision
	Moving                 int // on their way to a dead-letter or expiry queue
	Groups                 int // bound to a consumer
	Bytes, Added, Removed  uint64
	Full                   bool
	OldestAge              time.Duration
	Consumers              []ConsumerDescription
}

// ConsumerDescription is one attached link.
type ConsumerDescription struct {
	Node             peer.ID
	Client, Selector string
	Priority         int
	Browse, Closed   bool
	dispatch.Standing
}

// StoredMessage is a message with what the queue knows of it.
type StoredMessage struct {
	ID          uint64
	Body        []byte
	Count       uint32
	Due, Expiry int64
}

// Marshal encodes a Request or a list of Replies.
func Marshal[T Request | []Reply](v T) []byte {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(v); err != nil {
		panic(err) // these types always encode
	}
	return b.Bytes()
}

// Unmarshal decodes what Marshal wrote.
func Unmarshal[T Request | []Reply](b []byte) (v T, err error) {
	if err := gob.NewDecoder(bytes.NewReader(b)).Decode(&v); err != nil {
		return v, fmt.Errorf("decode %T: %w", v, err)
	}
	return v, nil
}
