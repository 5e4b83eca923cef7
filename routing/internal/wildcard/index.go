// Package wildcard owns a persistent index of dotted patterns. Finding those
// that match a name costs the same however many others the index holds.
package wildcard

import (
	"slices"
	"strings"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"pontoon/internal/topology"
)

// Index maps a pattern and a key to a value. It is immutable, and its zero
// value is empty.
type Index[V any] struct{ root *node[V] }

// node is the place that a run of words leads to.
type node[V any] struct {
	children *iradix.Tree[*node[V]]
	values   *iradix.Tree[V] // of the patterns that end here
	repeats  bool            // reached by "#", so it also takes further words
}

// With returns the index with value stored under pattern and key.
func (x Index[V]) With(pattern string, key []byte, value V) Index[V] {
	return Index[V]{x.root.edit(strings.Split(pattern, "."), false, func(n *node[V]) {
		n.values, _, _ = n.values.Insert(key, value)
	})}
}

// Without returns the index with nothing stored under pattern and key.
func (x Index[V]) Without(pattern string, key []byte) Index[V] {
	return Index[V]{x.root.edit(strings.Split(pattern, "."), false, func(n *node[V]) {
		n.values, _, _ = n.values.Delete(key)
	})}
}

// edit copies the path along words, changes its end, and drops what is left empty.
func (n *node[V]) edit(words []string, repeats bool, change func(*node[V])) *node[V] {
	var edited node[V]
	if n != nil {
		edited = *n
	} else {
		edited = node[V]{iradix.New[*node[V]](), iradix.New[V](), repeats}
	}
	if len(words) == 0 {
		change(&edited)
	} else if child := edited.child(words[0]).edit(words[1:], words[0] == topology.AnyWords, change); child != nil {
		edited.children, _, _ = edited.children.Insert([]byte(words[0]), child)
	} else {
		edited.children, _, _ = edited.children.Delete([]byte(words[0]))
	}
	if edited.children.Len() == 0 && edited.values.Len() == 0 {
		return nil
	}
	return &edited
}

func (n *node[V]) child(word string) *node[V] {
	child, _ := n.children.Get([]byte(word))
	return child
}

// Match appends to out the values of every pattern that matches name. The
// values of one pattern are adjacent, and in the order of their keys.
func (x Index[V]) Match(name string, out []V) []V {
	if x.root == nil {
		return out
	}
	// Following all live nodes at once, word by word, never backtracks.
	var first, second [8]*node[V]
	live, next := enter(first[:0], x.root), second[:0]
	for word := range strings.SplitSeq(name, ".") {
		for _, n := range live {
			if n.repeats {
				next = enter(next, n)
			}
			next = enter(enter(next, n.child(word)), n.child(topology.OneWord))
		}
		live, next = next, live[:0]
	}
	for _, n := range live {
		n.values.Root().Walk(func(_ []byte, value V) bool {
			out = append(out, value)
			return false
		})
	}
	return out
}

// enter adds n to live, and every "#" after it, since that may match no word.
func enter[V any](live []*node[V], n *node[V]) []*node[V] {
	for n != nil && !slices.Contains(live, n) {
		live = append(live, n)
		n = n.child(topology.AnyWords)
	}
	return live
}
