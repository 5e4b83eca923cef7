// Package metrics owns what a node tells Prometheus.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Set is one node's metrics. Its zero value is ready for use.
type Set struct{}

func (s *Set) ServeHTTP(w http.ResponseWriter, r *http.Request) { promhttp.Handler().ServeHTTP(w, r) }
