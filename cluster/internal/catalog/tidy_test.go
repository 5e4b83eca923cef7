package catalog

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"pontoon/cluster/internal/peer"
	"pontoon/internal/topology"
)

// tidied places a queue on each list of nodes, the first its home, and lets
// Tidy run to its end. It returns what each node is left with.
func tidied(t rapid.TB, nodes []peer.ID, queues [][]peer.ID) (replicas, homes []int) {
	var change Change
	conditions := Conditions{}
	for _, id := range nodes {
		change.Members, conditions[id] = append(change.Members, Member{ID: id, Name: string(id)}), Fit
	}
	for i, on := range queues {
		name := fmt.Sprint("q", i)
		change.Addresses = append(change.Addresses, Address{Address: topology.Address{Name: name, RoutingTypes: topology.TypesOf(topology.Anycast)}})
		change.Queues = append(change.Queues, Queue{ID: uint64(i + 1), Queue: topology.Queue{Name: name, Address: name, RoutingType: topology.Anycast}, Placement: founded(on)})
	}
	s := Empty()
	apply := func(c Change) {
		var err error
		if s, err = s.With(&c); err != nil {
			t.Fatal(err)
		}
	}
	for steps, done := 0, false; !done; steps++ {
		if steps > 10*len(queues) {
			t.Fatal("tidying does not end")
		}
		apply(change)
		for q := range s.Queues() {
			if q.Target != nil {
				apply((&Moved{Queue: q.ID, Target: q.Target}).plan(s))
			}
		}
		change, done = Tidy(s, conditions, true)
	}
	for _, id := range nodes {
		replicas, homes = append(replicas, s.Load(id).Replicas), append(homes, s.Load(id).Homes)
	}
	return replicas, homes
}

func even(loads []int) bool { return slices.Max(loads)-slices.Min(loads) <= 1 }

func TestLeadersEvenOutThroughAThirdNode(t *testing.T) {
	// a leads two queues and e none, but e has a replica of neither.
	_, homes := tidied(t, []peer.ID{"a", "b", "c", "d", "e"},
		[][]peer.ID{{"a", "b", "c"}, {"a", "b", "d"}, {"b", "c", "e"}, {"c", "d", "e"}, {"d", "a", "e"}})
	if !even(homes) {
		t.Errorf("leaders by node: %v", homes)
	}
}

func TestAnyPlacementEvensOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := []peer.ID{"a", "b", "c", "d", "e"}[:rapid.IntRange(3, 5).Draw(t, "nodes")]
		three := rapid.Map(rapid.Permutation(nodes), func(all []peer.ID) []peer.ID { return all[:3] })
		replicas, homes := tidied(t, nodes, rapid.SliceOfN(three, 1, 40).Draw(t, "queues"))
		if !even(replicas) || !even(homes) {
			t.Fatalf("replicas by node: %v; leaders: %v", replicas, homes)
		}
	})
}
