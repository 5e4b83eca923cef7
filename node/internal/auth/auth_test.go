package auth

import (
	"errors"
	"testing"
)

func TestLogin(t *testing.T) {
	closed, open := New("admin", "secret"), New("admin", "")
	for _, tc := range []struct {
		authority      *Authority
		name, password string
		want           error
	}{
		{closed, "admin", "secret", nil},
		{closed, "admin", "", ErrLogin},
		{closed, "other", "secret", ErrLogin},
		{closed, "", "", ErrLogin},
		{open, "", "", nil},
		{open, "anyone", "anything", nil},
	} {
		user, err := tc.authority.Login(tc.name, tc.password)
		if !errors.Is(err, tc.want) {
			t.Errorf("Login(%q, %q) = %v, want %v", tc.name, tc.password, err, tc.want)
		}
		if denied := errors.Is(user.Allow(Send, "orders"), ErrDenied); denied != (err != nil) {
			t.Errorf("after Login(%q, %q) = %v, sending denied = %v", tc.name, tc.password, err, denied)
		}
	}
}
