// Package auth owns who a client is and what it may do. Every login, over AMQP
// or HTTP, goes through Authority.Login, and every permission through User.Allow.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
)

var (
	// ErrLogin does not say which of the name and the password was wrong.
	ErrLogin = errors.New("wrong user name or password")
	// ErrDenied is wrapped by every refusal of Allow.
	ErrDenied = errors.New("permission denied")
)

// Right is something that a user may do to an address.
type Right string

// Sending or consuming includes auto-creating what that needs.
const (
	Send    Right = "send"
	Consume Right = "consume"
	Manage  Right = "manage"
)

// Authority checks logins. It is safe for concurrent use.
type Authority struct {
	open           bool
	name, password [sha256.Size]byte // digests, so that comparing leaks no length
}

// New returns an Authority that knows one user with every right. With an empty
// password it is open.
func New(admin, password string) *Authority {
	return &Authority{open: password == "", name: sha256.Sum256([]byte(admin)), password: sha256.Sum256([]byte(password))}
}

// Open reports whether any login, or none, is accepted.
func (a *Authority) Open() bool { return a.open }

// Login returns the user with that name and password. A client that gave no
// credentials logs in with both empty.
func (a *Authority) Login(name, password string) (User, error) {
	gotName, gotPassword := sha256.Sum256([]byte(name)), sha256.Sum256([]byte(password))
	match := subtle.ConstantTimeCompare(gotName[:], a.name[:]) & subtle.ConstantTimeCompare(gotPassword[:], a.password[:])
	if !a.open && match != 1 {
		return User{}, ErrLogin
	}
	return User{Name: name, admin: true}, nil
}

// User is a client that has logged in. The zero User may do nothing.
type User struct {
	Name  string
	admin bool
}

// Allow returns nil if the user has the right on the address.
func (u User) Allow(right Right, address string) error {
	if u.admin {
		return nil
	}
	return fmt.Errorf("%w: user %q lacks the %s right on address %q", ErrDenied, u.Name, right, address)
}
