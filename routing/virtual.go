package routing

import (
	"slices"
	"strings"

	"pontoon/internal/topology"
)

// feed says that a virtual topic rule copies messages into a queue.
type feed struct {
	*binding
	rule *topology.VirtualTopic
}

func (t *Table) addFeeds(b *binding) {
	for i := range t.rules.virtual {
		rule := &t.rules.virtual[i]
		if topic, ok := rule.TopicOf(b.Name); ok {
			t.feeds = t.feeds.With(topic, ordinal(b.key(), i), feed{b, rule})
		}
	}
}

func (t *Table) removeFeeds(b *binding) {
	for i, rule := range t.rules.virtual {
		if topic, ok := rule.TopicOf(b.Name); ok {
			t.feeds = t.feeds.Without(topic, ordinal(b.key(), i))
		}
	}
}

func sameVirtualTopic(a, b topology.VirtualTopic) bool {
	return a.Name == b.Name && a.Prefix == b.Prefix && a.Postfix == b.Postfix &&
		topology.Or(a.SelectorAware, false) == topology.Or(b.SelectorAware, false)
}

// IsVirtualTopic reports whether a virtual topic rule covers the address. A
// name that is a consumer queue's is not a topic's, whatever the rules cover.
func (t *Table) IsVirtualTopic(address string) bool {
	if _, ok := t.ConsumerQueue(address); ok {
		return false
	}
	return slices.ContainsFunc(t.rules.virtual, func(v topology.VirtualTopic) bool {
		return topology.Match(v.Name, address)
	})
}

// ConsumerQueue reports whether a queue of this name, existing or not, is fed
// by a virtual topic. If it is missing, create it as a durable multicast queue
// on the address returned; for Consumer.A.VirtualTopic.> that is VirtualTopic.#.
// If it exists, use it, whatever its address and type: it may be older than the rule.
func (t *Table) ConsumerQueue(name string) (topicAddress string, ok bool) {
	return topology.TopicOf(t.rules.virtual, name)
}

// NearMiss reports whether name looks meant as a consumer queue but matches no
// rule, and returns a similar name that does match.
func (t *Table) NearMiss(name string) (suggestion string, ok bool) {
	if _, fed := t.ConsumerQueue(name); fed {
		return "", false
	}
	for _, rule := range slices.Backward(t.rules.virtual) { // the operator's own rules first
		if suggestion, ok := suggest(rule, name); ok {
			return suggestion, true
		}
	}
	return "", false
}

// suggest repairs a name that starts like the rule's prefix and holds the fixed
// part of its topic, but with the wrong case, dots, group words or postfix.
func suggest(rule topology.VirtualTopic, name string) (string, bool) {
	lead, _, _ := strings.Cut(rule.Prefix, topology.OneWord)
	rest, ok := cutLoosely(name, lead)
	if !ok {
		return "", false
	}
	stem := fixedStem(rule.Name)
	if lead == "" && stem == "" {
		return "", false // any name at all would look like a miss
	}
	for i := range len(rest) {
		tail, ok := cutLoosely(rest[i:], stem)
		if !ok {
			continue
		}
		group := strings.ReplaceAll(strings.Trim(rest[:i], separators), ".", "-")
		if group == "" {
			group = "A"
		}
		prefix := strings.ReplaceAll(rule.Prefix, topology.OneWord, group)
		postfix := strings.ReplaceAll(rule.Postfix, topology.OneWord, group)
		whole := strings.Trim(stem+"."+strings.TrimLeft(tail, separators), ".")
		for _, candidate := range []string{prefix + whole, prefix + whole + postfix, prefix + stem + postfix} {
			if _, ok := rule.TopicOf(candidate); ok {
				return candidate, true
			}
		}
	}
	return "", false
}

// separators are what people put between words, rightly or not.
const separators = "._-/:"

// fixedStem returns the words of a pattern before its first wildcard.
func fixedStem(pattern string) string {
	words := strings.Split(topology.Canonical(pattern), ".")
	if i := slices.IndexFunc(words, topology.IsWildcard); i >= 0 {
		words = words[:i]
	}
	return strings.Join(words, ".")
}

// cutLoosely is strings.CutPrefix, blind to case and separators.
func cutLoosely(s, prefix string) (string, bool) {
	for _, word := range strings.FieldsFunc(prefix, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		s = strings.TrimLeft(s, separators)
		if len(s) < len(word) || !strings.EqualFold(s[:len(word)], word) {
			return "", false
		}
		s = s[len(word):]
	}
	return s, true
}
