package api

import (
	"context"
	"net/http"

	"pontoon/internal/topology"
)

// User is a login, with the address patterns on which it has each right.
type User struct {
	Name string `json:"name"`
	// HasPassword is false for a user that logs in only with a certificate.
	HasPassword bool     `json:"has_password"`
	Send        []string `json:"send"`
	Consume     []string `json:"consume"`
	Manage      []string `json:"manage"`
}

// UserList is every user, in order of name.
type UserList struct {
	Users []User `json:"users"`
}

// UserSpec changes a user. An absent key changes nothing; an empty list takes a right away.
type UserSpec struct {
	Password *topology.Secret `json:"password,omitempty"`
	Send     *[]string        `json:"send,omitempty"`
	Consume  *[]string        `json:"consume,omitempty"`
	Manage   *[]string        `json:"manage,omitempty"`
}

func userPath(name string) string { return root + "/users/" + segment(name) }

// Users returns the cluster's users, which do not include a node's --admin-user.
func (c *Client) Users(ctx context.Context) (UserList, error) {
	return call[UserList](ctx, c, http.MethodGet, root+"/users", nil)
}

// User returns one user.
func (c *Client) User(ctx context.Context, name string) (User, error) {
	return call[User](ctx, c, http.MethodGet, userPath(name), nil)
}

// PutUser creates a user, or changes the one of that name.
func (c *Client) PutUser(ctx context.Context, name string, spec UserSpec) (User, error) {
	return call[User](ctx, c, http.MethodPut, userPath(name), spec)
}

// DeleteUser deletes a user, and closes its connections.
func (c *Client) DeleteUser(ctx context.Context, name string) error {
	_, err := call[nothing](ctx, c, http.MethodDelete, userPath(name), nil)
	return err
}
