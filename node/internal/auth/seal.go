package auth

import (
	"context"
	"crypto/sha256"
	"slices"

	"pontoon/internal/passhash"
	"pontoon/internal/topology"
)

// Seal returns users with each password replaced by its hash. A user that has
// that password among the current ones keeps its hash, and so does not change.
//
// The salt comes from the cluster's random id and the user's name. Every node
// thus makes the same document of one file, and knows it again after a restart.
func Seal(ctx context.Context, users []topology.User, clusterID string, current []topology.User) ([]topology.User, error) {
	users = slices.Clone(users)
	for i, u := range users {
		if err := u.Validate(); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if u.Password != nil {
			users[i].Password, users[i].PasswordHash = nil, hashOf(u, clusterID, current)
		}
	}
	return users, nil
}

func hashOf(u topology.User, clusterID string, current []topology.User) topology.Secret {
	if i := slices.IndexFunc(current, func(c topology.User) bool { return c.Name == u.Name }); i >= 0 {
		if old, err := passhash.Parse(string(current[i].PasswordHash)); err == nil && old.Matches(string(*u.Password)) {
			return current[i].PasswordHash
		}
	}
	salt := sha256.Sum256([]byte(clusterID + "\x00" + u.Name))
	return topology.Secret(passhash.New(string(*u.Password), salt[:16]).Encode())
}
