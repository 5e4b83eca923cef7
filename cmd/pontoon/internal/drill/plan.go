package drill

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A strike is one planned fault.
type strike struct {
	kind string
	// atLeader aims at the leader of a queue; otherwise at one of its followers.
	atLeader bool
	// queue, victim and peer choose among whatever the candidates are by then.
	queue, victim, peer int
	hold                time.Duration
}

// A round is one fault, or two at once. The cluster is whole before each.
type round struct {
	first  strike
	second *strike
	// duringCatchUp lets the second strike as the first one's victim returns.
	// Otherwise it strikes while the first holds.
	duringCatchUp bool
}

// planner draws rounds from a seed.
type planner struct {
	rng     *rand.Rand
	kinds   []string
	deck    []string // dealt without replacement, so that every kind comes early
	strikes int
	rounds  int
}

func newPlanner(seed uint64, kinds []string) *planner {
	return &planner{rng: rand.New(rand.NewPCG(seed, 0)), kinds: kinds}
}

// next plans a round of at most the given number of faults.
func (p *planner) next(most int) round {
	if len(p.deck) == 0 {
		p.deck = slices.Clone(p.kinds)
		p.rng.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	r := round{first: p.strike(p.deck[0])}
	p.deck = p.deck[1:]
	// Two wipes could destroy a majority's disks, which no promise survives,
	// and two cuts at once would be one other cut.
	seconds := slices.DeleteFunc(slices.Clone(p.kinds), func(kind string) bool {
		return kind == "wipe" || faults[kind].cuts != nil && faults[r.first.kind].cuts != nil
	})
	if p.rounds++; p.rounds%4 == 0 && most > 1 && len(seconds) > 0 {
		second := p.strike(seconds[p.rng.IntN(len(seconds))])
		r.second, r.duringCatchUp = &second, p.rounds%8 == 0
	}
	return r
}

func (p *planner) strike(kind string) strike {
	p.strikes++
	// Most faults are brief. One in three outlasts the few seconds after which
	// a leader gives up on a node, and a lone node on its clients.
	hold := 100*time.Millisecond + time.Duration(p.rng.Int64N(1400))*time.Millisecond
	if p.rng.IntN(3) == 0 {
		hold += 4 * time.Second
	}
	return strike{
		kind: kind, atLeader: p.strikes%2 == 1, hold: hold,
		queue: p.rng.IntN(1 << 20), victim: p.rng.IntN(1 << 20), peer: p.rng.IntN(1 << 20),
	}
}
