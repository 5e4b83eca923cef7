package topology

import (
	"slices"
	"strings"
)

// AllVirtualTopics returns the rules in force: the built-in one, unless r
// restates it, and then r's own.
func (r Rules) AllVirtualTopics() []VirtualTopic {
	builtin := BuiltinVirtualTopic()
	if slices.ContainsFunc(r.VirtualTopics, func(v VirtualTopic) bool { return v.Ref() == builtin.Ref() }) {
		return r.VirtualTopics
	}
	return append([]VirtualTopic{builtin}, r.VirtualTopics...)
}

// TopicOf returns the topic address that feeds the named queue under this rule.
// For a wildcard consumer queue that is a wildcard address.
func (v VirtualTopic) TopicOf(queue string) (string, bool) {
	topic, ok := v.cutPrefix(queue)
	if ok {
		topic, ok = v.cutPostfix(topic)
	}
	if !ok || topic == "" {
		return "", false
	}
	if topic = Canonical(topic); IsWildcard(topic) {
		return topic, overlap(v.Name, topic)
	}
	return topic, Match(v.Name, topic)
}

func (v VirtualTopic) cutPrefix(name string) (string, bool) {
	prefix := v.Prefix
	for {
		want, restOfPrefix, whole := strings.Cut(prefix, ".")
		if !whole {
			return strings.CutPrefix(name, want) // runs into the topic's first word
		}
		got, rest, more := strings.Cut(name, ".")
		if !more || want != OneWord && want != got {
			return "", false
		}
		prefix, name = restOfPrefix, rest
	}
}

func (v VirtualTopic) cutPostfix(name string) (string, bool) {
	postfix := v.Postfix
	for {
		i := strings.LastIndexByte(postfix, '.')
		if i < 0 {
			return strings.CutSuffix(name, postfix) // runs on from the topic's last word
		}
		j := strings.LastIndexByte(name, '.')
		if want := postfix[i+1:]; j < 0 || want != OneWord && want != name[j+1:] {
			return "", false
		}
		postfix, name = postfix[:i], name[:j]
	}
}

// TopicOf returns the topic address of the first rule that feeds the named queue.
func TopicOf(rules []VirtualTopic, queue string) (string, bool) {
	for _, v := range rules {
		if topic, ok := v.TopicOf(queue); ok {
			return topic, true
		}
	}
	return "", false
}
