package node

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
)

// certificates are the node's TLS files, read again at the first handshake after
// one of them changes. Connections that exist keep what they have.
type certificates struct {
	cfg Config

	mu         sync.Mutex
	seen       []os.FileInfo // nil for a file that is missing or not configured
	amqp, http *tls.Config
}

// loadCertificates returns nil without --tls-cert.
func loadCertificates(cfg Config) (*certificates, error) {
	if cfg.TLSCert == "" {
		return nil, nil
	}
	c := &certificates{cfg: cfg}
	c.seen = c.stat()
	return c, c.load()
}

func (c *certificates) stat() []os.FileInfo {
	var infos []os.FileInfo
	for _, path := range []string{c.cfg.TLSCert, c.cfg.TLSKey, c.cfg.TLSClientCA} {
		info, _ := os.Stat(path) // load says what is wrong
		infos = append(infos, info)
	}
	return infos
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

func (c *certificates) load() error {
	pair, err := tls.LoadX509KeyPair(c.cfg.TLSCert, c.cfg.TLSKey)
	if err != nil {
		return fmt.Errorf("--tls-cert %s with --tls-key %s: %w", c.cfg.TLSCert, c.cfg.TLSKey, err)
	}
	amqp := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	http := amqp.Clone()
	if c.cfg.TLSClientCA != "" {
		pem, err := os.ReadFile(c.cfg.TLSClientCA)
		if err != nil {
			return fmt.Errorf("--tls-client-ca: %w", err)
		}
		authorities := x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--tls-client-ca %s holds no PEM certificate", c.cfg.TLSClientCA)
		}
		amqp.ClientCAs, amqp.ClientAuth = authorities, tls.RequireAndVerifyClientCert
		// Probes have no certificate. requireCertificate keeps them from every other route.
		http.ClientCAs, http.ClientAuth = authorities, tls.VerifyClientCertIfGiven
	}
	c.amqp, c.http = amqp, http
	return nil
}

// listening returns the settings of a listener, given c.amqp or c.http. Files
// that do not load, as between the writes of a certificate and its key, leave
// the last good ones in use.
func (c *certificates) listening(current **tls.Config) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if now := c.stat(); !slices.EqualFunc(now, c.seen, unchanged) {
			c.seen = now
			if err := c.load(); err != nil {
				c.cfg.Logger.Warn("the TLS files have changed but do not load; the earlier ones stay in use", "cause", err)
			} else {
				c.cfg.Logger.Info("TLS files reloaded", "expires", c.amqp.Certificates[0].Leaf.NotAfter)
			}
		}
		return *current, nil
	}}
}

func requireCertificate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isProbe(r) || r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
			next.ServeHTTP(w, r)
			return
		}
		writeError(w, http.StatusForbidden, "this node requires a client certificate signed by its --tls-client-ca")
	})
}
