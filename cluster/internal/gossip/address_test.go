package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"pontoon/cluster/internal/peer"
)

func addrs(ips ...string) (parsed []netip.Addr) {
	for _, ip := range ips {
		parsed = append(parsed, netip.MustParseAddr(ip))
	}
	return parsed
}

func TestJoinEntries(t *testing.T) {
	for entry, want := range map[string]seed{
		"one": {"one", 7946}, " one:1": {"one", 1}, "10.0.0.1": {"10.0.0.1", 7946}, "::1": {"::1", 7946}, "[::1]:2": {"::1", 2},
		"": {}, ":1": {}, "one:0": {}, "one:70000": {}, "amqp://one:1": {},
	} {
		if got, err := parseHostPort(entry, 7946); got != want || (err != nil) != (want == seed{}) {
			t.Errorf("%q = %v, %v; want %v", entry, got, err, want)
		}
	}
}

func TestAdvertisedAddress(t *testing.T) {
	mesh, lateLookups := listen(t, peer.Config{ID: "a"}), 0
	lookup := func(_ context.Context, host string) ([]netip.Addr, error) {
		if host == "late" {
			if lateLookups++; lateLookups < 3 {
				return nil, errors.New("no such host")
			}
		}
		return addrs("127.0.1.1", "2001:db8::1", "192.0.2.7"), nil
	}
	for advertise, want := range map[string]string{
		"":            mesh.Addr().String(),
		"192.0.2.1:9": "192.0.2.1:9",
		"host":        fmt.Sprint("192.0.2.7:", mesh.Addr().Port()),
		"late:9":      "192.0.2.7:9",
		"0.0.0.0":     "--advertise-cluster: peers cannot connect to 0.0.0.0",
	} {
		got, err := advertiseAddr(t.Context(), Config{Mesh: mesh, Advertise: advertise, lookup: lookup}, nil)
		if err == nil && got.String() != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q = %v, %v; want %s", advertise, got, err, want)
		}
	}
}

func TestBestLocalAddress(t *testing.T) {
	ranked := addrs("127.0.0.1", "2001:db8::1", "192.0.2.1", "10.0.0.1")
	local := []net.Addr{&net.IPNet{IP: net.ParseIP("fe80::1"), Mask: net.CIDRMask(64, 128)}}
	for _, want := range ranked {
		local = append(local, &net.IPNet{IP: want.AsSlice(), Mask: net.CIDRMask(8, want.BitLen())})
		if got := bestLocal(local); got != want {
			t.Errorf("best of %v = %v, want %v", local, got, want)
		}
	}
}
