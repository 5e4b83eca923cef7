package drill

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"

	"github.com/Azure/go-amqp"

	"pontoon/cmd/pontoon/internal/drill/check"
)

// A body is the run's id, the message's number, noise, and a checksum of those.
const (
	// MinSize is the size of a body with no noise.
	MinSize      = 8 + 8 + checksumSize
	checksumSize = 4
)

func newMessage(run uint64, number, size int) *amqp.Message {
	body := make([]byte, size-checksumSize, size)
	binary.BigEndian.PutUint64(body, run)
	binary.BigEndian.PutUint64(body[8:], uint64(number))
	noise := rand.NewPCG(run, uint64(number))
	for i := 16; i < len(body); i++ {
		body[i] = byte(noise.Uint64())
	}
	m := amqp.NewMessage(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
	m.Header = &amqp.MessageHeader{Durable: true, Priority: 4}
	return m
}

// The application properties of the dead-letters workload.
const (
	addressProperty = "drill_address" // lets a selector find the drill's own dead letters
	rejectProperty  = "drill_reject"
)

// message builds a message of the workload, with the traits that s gives it.
func (l *load) message(w workload, number int, s check.Send) *amqp.Message {
	m := newMessage(l.run, number, l.size)
	if s.Group != "" {
		m.Properties = &amqp.MessageProperties{GroupID: &s.Group}
	}
	if s.Delay > 0 {
		m.Annotations = amqp.Annotations{"x-opt-delivery-delay": s.Delay.Milliseconds()}
	}
	switch {
	case w.resends != nil:
		m.ApplicationProperties = map[string]any{"_AMQ_DUPL_ID": fmt.Sprintf("%x-%d", l.run, number)}
	case w.hasDeadLetters():
		m.ApplicationProperties = map[string]any{addressProperty: w.address, rejectProperty: s.DeadLetterQueue != ""}
	}
	return m
}

// identify reads what newMessage wrote. It is not ok if any byte has changed.
func identify(m *amqp.Message) (run uint64, number int, ok bool) {
	body := m.GetData()
	end := len(body) - checksumSize
	if len(body) < MinSize || crc32.ChecksumIEEE(body[:end]) != binary.BigEndian.Uint32(body[end:]) {
		return 0, 0, false
	}
	return binary.BigEndian.Uint64(body), int(binary.BigEndian.Uint64(body[8:])), true
}
