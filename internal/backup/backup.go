// Package backup owns the format of a backup, which is written and read as a
// stream. Numbers are big-endian.
//
//	file:    "PONTOONB" version:u32 manifest (queue message*)* end
//	record:  kind:u8 length:u32 payload checksum:u32
//
//	kind 1   manifest  JSON
//	kind 2   queue     its name; the messages that follow are that queue's
//	kind 3   message   delivery-count:u32 due:i64 expiry:i64 AMQP sections
//	kind 4   end       empty
//	kind 5   failure   why the writer could not finish, in place of the end
//
// A checksum is the CRC-32C of all the records so far, less their checksums.
// So it also catches a record that is missing, repeated or out of place.
package backup

import (
	"errors"
	"hash/crc32"
	"time"

	"pontoon/internal/topology"
)

const (
	magic   = "PONTOONB"
	version = 1
	// maxPayloadBytes caps one record: the largest message, with room for the
	// annotations that the broker adds.
	maxPayloadBytes = 128 << 20
	// bufferBytes batches small records into few system calls.
	bufferBytes = 256 << 10

	headerBytes        = 1 + 4
	messageHeaderBytes = 4 + 8 + 8
)

const (
	kindManifest byte = iota + 1
	kindQueue
	kindMessage
	kindEnd
	kindFailure
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrUnusable is wrapped by every complaint about a backup's content.
var ErrUnusable = errors.New("unusable backup")

// Manifest is everything in a backup but the messages.
type Manifest struct {
	Cluster string    `json:"cluster"`
	Taken   time.Time `json:"taken"`
	// Topology is what files have declared, and the rules.
	Topology *topology.Topology `json:"topology"`
	// Addresses and Queues also hold what clients and commands have made.
	Addresses []topology.Address `json:"addresses"`
	Queues    []topology.Queue   `json:"queues"`
}

// Message is one stored message.
type Message struct {
	Queue string
	// Body is the encoded message.
	Body []byte
	// Count is the number of earlier deliveries.
	Count uint32
	// Due and Expiry are the queue's own times; zero is none.
	Due, Expiry int64
}
