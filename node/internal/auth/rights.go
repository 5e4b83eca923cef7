package auth

import (
	"fmt"
	"slices"

	"pontoon/internal/topology"
	"pontoon/routing"
)

// Right is something that a user may do to an address. None includes another.
type Right string

// Sending or consuming includes auto-creating what that needs.
const (
	Send    Right = "send"
	Consume Right = "consume"
	Manage  Right = "manage"
	// Any is held with any of the three, and lets a user see that a thing exists.
	Any Right = "send, consume or manage"
)

// Everything is the pattern on which the manage right makes an administrator.
const Everything = topology.AnyWords

var everything = []string{Everything}

// proof is how a user got in, and so what its login depends on.
type proof uint8

const (
	byOpenDoor proof = iota + 1
	byPassword
	byCertificate
)

// User is a client that has logged in. It holds no rights itself: each question
// is answered from the users as they are then. The zero User may do nothing.
type User struct {
	Name      string
	authority *Authority
	proof     proof
	hash      topology.Secret
}

// Check returns an error once the login no longer holds.
func (u User) Check() error {
	_, err := u.patterns(Manage)
	return err
}

// IsNodeAdmin reports whether the login stands on this node's flags alone, and
// so holds whatever the cluster's users turn out to be.
func (u User) IsNodeAdmin() bool {
	return u.authority != nil && u.authority.admin != nil && u.Name == u.authority.adminName
}

func (u User) patterns(right Right) ([]string, error) {
	if u.proof == 0 || u.proof == byOpenDoor && !u.authority.Open() {
		return nil, fmt.Errorf("%w: this cluster now needs a login", ErrDenied)
	}
	if u.proof == byOpenDoor {
		return everything, nil
	}
	switch acct := u.authority.account(u.Name); {
	case acct == nil:
		return nil, fmt.Errorf("%w: user %q has been deleted", ErrDenied, u.Name)
	case u.proof == byPassword && acct.PasswordHash != u.hash:
		return nil, fmt.Errorf("%w: the password of user %q has changed", ErrDenied, u.Name)
	default:
		return patternsOf(acct.User, right), nil
	}
}

func patternsOf(u topology.User, right Right) []string {
	switch right {
	case Send:
		return topology.Or(u.Send, nil)
	case Consume:
		return topology.Or(u.Consume, nil)
	case Manage:
		return topology.Or(u.Manage, nil)
	}
	return slices.Concat(patternsOf(u, Send), patternsOf(u, Consume), patternsOf(u, Manage))
}

func covered(patterns []string, address string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return topology.Covers(pattern, address) })
}

// Allow returns nil if the user has the right on the address. A wildcard address
// needs one pattern that covers all it can match.
func (u User) Allow(right Right, address string) error {
	patterns, err := u.patterns(right)
	if err != nil || covered(patterns, address) {
		return err
	}
	return fmt.Errorf("%w: user %q lacks the %s right on address %q", ErrDenied, u.Name, right, address)
}

// AllowQueue is Allow for every address whose messages a queue gets: its own,
// and each virtual topic that feeds it by its name, wherever it is bound.
func (u User) AllowQueue(right Right, rules topology.Rules, q topology.Queue) error {
	for _, rule := range rules.AllVirtualTopics() {
		if topic, fed := rule.TopicOf(q.Name); fed {
			if err := u.Allow(right, topic); err != nil {
				return err
			}
		}
	}
	return u.Allow(right, q.Address)
}

// AllowSend is Allow for a destination. An FQQN also needs the right wherever
// its queue really lies. What a composite forwards is its declarer's choice, and
// needs no right of the sender's.
func (u User) AllowSend(t *routing.Table, to routing.Destination) error {
	if err := u.Allow(Send, to.Address); err != nil || to.Queue == "" {
		return err
	}
	if q, exists := t.Queue(to.Queue); exists {
		to.Address = q.Address
	}
	return u.AllowQueue(Send, t.Rules(), topology.Queue{Name: to.Queue, Address: to.Address})
}

// AllowSomewhere returns nil if the user has the right on at least one pattern.
func (u User) AllowSomewhere(right Right) error {
	patterns, err := u.patterns(right)
	if err != nil || len(patterns) > 0 {
		return err
	}
	return fmt.Errorf("%w: user %q has no %s right on any address", ErrDenied, u.Name, right)
}

// Demoted returns the names of the users that may send or consume less than before.
func Demoted(before, after []topology.User) map[string]bool {
	old, demoted := make(map[string]topology.User, len(before)), map[string]bool{}
	for _, u := range before {
		old[u.Name] = u
	}
	for _, u := range after {
		for _, right := range []Right{Send, Consume} {
			had, has := patternsOf(old[u.Name], right), patternsOf(u, right)
			if !slices.Equal(had, has) && slices.ContainsFunc(had, func(pattern string) bool { return !covered(has, pattern) }) {
				demoted[u.Name] = true
			}
		}
	}
	return demoted
}
