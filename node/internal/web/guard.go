package web

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"pontoon/node/internal/auth"
)

// guard lets a request through only if it is the caller's own, and the caller
// may manage the cluster.
func guard(cfg Config, next http.Handler) http.HandlerFunc {
	origins := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) {
		// The check waves every GET through, but another site has no business
		// starting a backup either.
		unsafe := *r
		unsafe.Method = http.MethodPost
		if origins.Check(&unsafe) != nil {
			writeError(w, refuse(http.StatusForbidden, "requests from other web sites are refused"))
			return
		}
		// A page whose DNS name has been rebound to this node passes as the same
		// site. It has no login to send, so only an open node is at risk.
		if cfg.Auth.Open() && !isOwnHost(r.Host, cfg.Hosts) {
			writeError(w, refuse(http.StatusForbidden,
				"without a login this node does not answer to the name %q; use its IP address or localhost, or set --admin-password", r.Host))
			return
		}
		name, password, _ := r.BasicAuth()
		user, err := cfg.Auth.Login(name, password)
		if err != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="pontoon", charset="UTF-8"`)
			writeError(w, refuse(http.StatusUnauthorized, "%v; this node needs a login", err))
			return
		}
		if err := user.Allow(auth.Manage, "#"); err != nil {
			writeError(w, refuse(http.StatusForbidden, "%v", err))
			return
		}
		next.ServeHTTP(w, r)
	}
}

// isOwnHost reports whether a Host header is beyond an outsider's control.
func isOwnHost(header string, names []string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = strings.Trim(header, "[]")
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	same := func(name string) bool { return strings.EqualFold(strings.TrimSuffix(host, "."), name) }
	return same("localhost") || slices.ContainsFunc(names, same)
}
