package catalog

import (
	"reflect"
	"slices"

	"pontoon/internal/topology"
)

// PutUser adds a user, or changes the keys that it sets. Unlike a document, it
// leaves no record that a later prune would act on.
type PutUser struct {
	User topology.User `json:"user"`
	// Drop deletes the user of that name instead, if there is one.
	Drop bool `json:"drop,omitempty"`
}

func (p *PutUser) plan(s *State) (Change, error) {
	old := s.Table.Rules().Users
	rules := &Rules{s.Table.Rules(), s.declared}
	rules.Users = slices.Clone(old)
	switch i := slices.IndexFunc(old, func(u topology.User) bool { return u.Name == p.User.Name }); {
	case i >= 0 && p.Drop:
		rules.Users = slices.Delete(rules.Users, i, i+1)
		rules.Declared = slices.DeleteFunc(slices.Clone(s.declared), func(r topology.Ref) bool { return r == p.User.Ref() })
	case i >= 0:
		rules.Users[i] = old[i].Merge(p.User)
	case !p.Drop:
		rules.Users = append(rules.Users, p.User)
	}
	if reflect.DeepEqual(rules.Users, old) {
		return Change{}, nil
	}
	if err := rules.Validate(); err != nil {
		return Change{}, invalid(err)
	}
	return Change{Rules: rules}, nil
}
