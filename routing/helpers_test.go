package routing

import (
	"slices"
	"strings"
	"testing"

	"pontoon/internal/amqp"
	"pontoon/internal/topology"
	"pontoon/internal/topology/topofile"
)

func build(t testing.TB, b amqp.Builder) *amqp.Message {
	t.Helper()
	m, err := amqp.ParseMessage(b.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func pairs(keysAndValues ...any) (m amqp.Map) {
	for pair := range slices.Chunk(keysAndValues, 2) {
		m = append(m, amqp.Entry{Key: pair[0], Value: pair[1]})
	}
	return m
}

// message returns a message with the given application properties.
func message(t testing.TB, keysAndValues ...any) *amqp.Message {
	return build(t, amqp.Builder{ApplicationProperties: pairs(keysAndValues...)})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tableOf builds a table from a topology file's text. Queue ids follow the file's order.
func tableOf(t testing.TB, text string) *Table {
	t.Helper()
	f, err := topofile.Read("test", []byte(text), topofile.Options{CheckFilter: CheckSelector})
	if err != nil {
		t.Fatal(err)
	}
	changes := must(topology.Apply(topology.State{}, f.Topology, topology.ApplyOptions{}))
	table := must(NewTable().WithRules(f.Topology.Rules))
	for _, a := range changes.PutAddresses {
		table = table.WithAddress(a)
	}
	for i, q := range changes.PutQueues {
		table = must(table.WithQueue(uint64(i+1), q))
	}
	return table
}

// reached names the queues that a message sent to address goes to, sorted, with
// "?" after one that takes it only if a consumer's selector matches.
func reached(table *Table, address string, m *amqp.Message, pick uint64) string {
	to := must(table.ParseAddress(address)).Destination
	return targetNames(table, table.Plan(to).Route(m, Origin{}, pick, nil))
}

func targetNames(table *Table, targets []Target) string {
	var names []string
	for _, target := range targets {
		for b := range table.Queues() {
			if b.ID == target.Queue && target.IfSelected {
				names = append(names, b.Name+"?")
			} else if b.ID == target.Queue {
				names = append(names, b.Name)
			}
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// wantRoutes checks where m goes when sent to each address.
func wantRoutes(t *testing.T, table *Table, m *amqp.Message, routes map[string]string) {
	t.Helper()
	for address, want := range routes {
		if got := reached(table, address, m, 0); got != want {
			t.Errorf("a send to %s reaches %q, want %q", address, got, want)
		}
	}
}
