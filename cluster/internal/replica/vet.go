package replica

import (
	"errors"
	"fmt"

	"pontoon/cluster/internal/queue"
	"pontoon/raftlog"
)

// vet checks a node's command before every replica has to apply it, and marks
// the messages that the queue takes only for the sake of an attached consumer.
func (l *leader) vet(entry []byte) (vetted []byte, messages int, err error) {
	cmd, err := queue.Decode(entry)
	if err != nil {
		return nil, 0, err
	}
	switch cmd := cmd.(type) {
	case *queue.Enqueue:
		changed, err := l.vetBatch(cmd)
		if changed {
			entry = queue.Append(nil, cmd)
		}
		return entry, int(cmd.Count), err
	case *queue.Finish, *queue.Resolve, *queue.Forget, *queue.Checkpoint:
		return entry, 0, nil
	}
	return nil, 0, fmt.Errorf("only a leader may propose %T", cmd)
}

func (l *leader) vetBatch(cmd *queue.Enqueue) (changed bool, err error) {
	unattended := l.info.Settings.PurgeOnNoConsumers && l.consumers == 0
	var tags []queue.Tag
	batch, rest := raftlog.ReadBatch(cmd.Batch), cmd.Tags
	for position := range cmd.Count {
		meta, body, ok := batch.Next()
		if !ok {
			return false, errors.Join(fmt.Errorf("the batch has %d of its %d messages", position, cmd.Count), batch.Err())
		}
		tag, tagged := queue.Tag{Position: position, Size: uint32(len(body))}, false
		if len(rest) > 0 && rest[0].Position == position {
			tag, rest, tagged = rest[0], rest[1:], true
		}
		if unattended || tag.IfWanted && !l.dispatch.Wanted(meta, body) {
			tag.Skip, changed = true, true
		}
		if tagged || tag.Skip {
			tags = append(tags, tag)
		}
	}
	cmd.Tags = tags
	return changed, nil
}
