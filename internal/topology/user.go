package topology

import (
	"errors"
	"fmt"
	"slices"

	"pontoon/internal/passhash"
)

// KindUser is the kind of a User.
const KindUser Kind = "user"

// User is a login, with the address patterns on which it has each right. One
// with no password can log in only with a client certificate.
type User struct {
	Name string `json:"name" yaml:"name"`
	// Password exists only in a document. Apply takes none: the node that is
	// given the document replaces it with PasswordHash first.
	Password     *Secret   `json:"password,omitempty" yaml:"password"`
	PasswordHash Secret    `json:"password_hash,omitempty" yaml:"password-hash"`
	Send         *[]string `json:"send,omitempty" yaml:"send"`
	Consume      *[]string `json:"consume,omitempty" yaml:"consume"`
	Manage       *[]string `json:"manage,omitempty" yaml:"manage"`
}

// Ref identifies the user by name.
func (u User) Ref() Ref { return Ref{KindUser, u.Name} }

// Merge returns u with every key that over sets.
func (u User) Merge(over User) User { return overlay(u, over) }

// Validate reports what is wrong with a user as a document gives it.
func (u User) Validate() error {
	var err error
	switch password := Or(u.Password, ""); {
	case u.Password == nil:
	case u.PasswordHash != "":
		err = errors.New("give password or password-hash, not both")
	case password == "" || len(password) > MaxPasswordBytes:
		err = fmt.Errorf("a password must have from 1 to %d bytes", MaxPasswordBytes)
	}
	if u.Password = nil; err == nil {
		err = u.validate()
	}
	return blame(u.Ref(), err)
}

func (u User) validate() error {
	if err := checkName("a user name", u.Name); err != nil {
		return err
	}
	switch {
	case slices.Contains([]byte(u.Name), ':'):
		return errors.New("a user name cannot hold a colon, which ends the name in an HTTP login")
	case u.Password != nil:
		return errors.New("its password has not been hashed")
	case u.PasswordHash != "":
		if _, err := passhash.Parse(string(u.PasswordHash)); err != nil {
			return fmt.Errorf("password-hash: %w", err)
		}
	}
	patterns := slices.Concat(Or(u.Send, nil), Or(u.Consume, nil), Or(u.Manage, nil))
	if len(patterns) > MaxUserPatterns {
		return fmt.Errorf("it has %d patterns, and the limit is %d; use wildcards", len(patterns), MaxUserPatterns)
	}
	for _, pattern := range patterns {
		if err := checkPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}

// withoutPasswords checks a document's users, and returns them as Apply takes them.
func withoutPasswords(users []User) ([]User, error) {
	users = slices.Clone(users)
	for i, u := range users {
		if err := u.Validate(); err != nil {
			return nil, err
		}
		users[i].Password = nil
	}
	return users, nil
}
