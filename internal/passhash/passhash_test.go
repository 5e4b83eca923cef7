package passhash

import (
	"strings"
	"testing"
)

// fromElsewhere is the Argon2 reference implementation's hash of "password".
const fromElsewhere = "$argon2id$v=19$m=65536,t=2,p=1$c29tZXNhbHQ$CTFhFdXPJO1aFaMaO6Mm5c8y7cJHAph8ArZWb2GRPPc"

func TestOnlyItsPasswordMatchesAHash(t *testing.T) {
	for _, text := range []string{fromElsewhere, New("password", []byte("some salt")).Encode()} {
		h, err := Parse(text)
		if err != nil || !h.Matches("password") || h.Matches("Password") {
			t.Errorf("%s: %v, or it matches wrongly", text, err)
		}
	}
}

func TestParseRefusesWhatWouldPanicOrMatchAnything(t *testing.T) {
	for from, to := range map[string]string{
		"t=2": "t=0", "p=1": "p=0", ",p=1": ",p=257", "m=65536": "m=65537", "argon2id": "argon2i", "c29tZXNhbHQ": "",
		"CTFhFdXPJO1aFaMaO6Mm5c8y7cJHAph8ArZWb2GRPPc": "", "$CTF": "$!TF",
	} {
		if _, err := Parse(strings.Replace(fromElsewhere, from, to, 1)); err == nil {
			t.Errorf("a hash with %q for %q is taken", to, from)
		}
	}
}
