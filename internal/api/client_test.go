package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// fakeNode answers /readyz with readiness, and everything else with h.
func fakeNode(t *testing.T, readiness int, h http.HandlerFunc) string {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(readiness) })
	mux.HandleFunc("/", h)
	mux.HandleFunc("/api/v1/queues/{name}", h)
	s := httptest.NewServer(mux)
	t.Cleanup(s.Close)
	return s.URL
}

func answer(v any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(v) }
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func newClient(t *testing.T, o Options, urls ...string) *Client {
	t.Helper()
	c, err := NewClient(urls, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestClientPrefersAReadyNode(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(hangUp))
	defer broken.Close()
	unready := fakeNode(t, http.StatusServiceUnavailable, answer(Cluster{ID: "unready"}))
	ready := fakeNode(t, http.StatusOK, answer(Cluster{ID: "ready"}))
	for want, urls := range map[string][]string{"ready": {broken.URL, unready, ready}, "unready": {broken.URL, unready}} {
		if got, err := newClient(t, Options{}, urls...).Cluster(t.Context()); err != nil || got.ID != want {
			t.Errorf("answered by %q, %v; want the %s node", got.ID, err, want)
		}
	}
}

func TestCallWithUnknownOutcomeIsNotRepeated(t *testing.T) {
	var calls atomic.Int32
	h := func(w http.ResponseWriter, r *http.Request) { calls.Add(1); hangUp(w, r) }
	c := newClient(t, Options{}, fakeNode(t, http.StatusOK, h), fakeNode(t, http.StatusOK, h))
	if _, err := c.PurgeQueue(t.Context(), "q"); err == nil || calls.Load() != 1 {
		t.Fatalf("purge = %v after %d calls, want an error after one", err, calls.Load())
	}
}

func TestAnyNameIsOnePathElement(t *testing.T) {
	c := newClient(t, Options{}, fakeNode(t, http.StatusOK, func(w http.ResponseWriter, r *http.Request) {
		answer(Queue{Name: r.PathValue("name")})(w, r)
	}))
	for _, name := range []string{"a/b", "..", ".", "a?b#c", "100%", "a b", "//x", "ü\n"} {
		if q, err := c.Queue(t.Context(), name); err != nil || q.Name != name {
			t.Errorf("%q arrived as %q, %v", name, q.Name, err)
		}
	}
}

func TestListsFollowEveryPage(t *testing.T) {
	pages := map[string]QueuePage{
		"":    {Queues: []Queue{{Name: "a&b"}}, Next: "a&b"},
		"a&b": {Queues: []Queue{{Name: "c"}}},
	}
	c := newClient(t, Options{}, fakeNode(t, http.StatusOK, func(w http.ResponseWriter, r *http.Request) {
		answer(pages[r.FormValue("after")])(w, r)
	}))
	if got, err := c.Queues(t.Context()); err != nil || len(got) != 2 || got[1].Name != "c" {
		t.Fatalf("Queues = %v, %v", got, err)
	}
}

func TestLoginInTheURLWinsAndStaysOutOfErrors(t *testing.T) {
	base := fakeNode(t, http.StatusOK, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			t.Errorf("password = %q", password)
		}
		http.Error(w, "not JSON", http.StatusTeapot)
	})
	c := newClient(t, Options{User: "other", Password: "other"}, strings.Replace(base, "//", "//me:hunter2@", 1))
	_, refused := c.Cluster(t.Context())
	_, malformed := NewClient([]string{"amqp://me:hunter2@localhost"}, Options{})
	if !IsStatus(refused, http.StatusTeapot) || malformed == nil {
		t.Fatalf("got %v and %v, want two errors", refused, malformed)
	}
	if text := refused.Error() + malformed.Error(); strings.Contains(text, "hunter2") {
		t.Errorf("the password leaks: %s", text)
	}
}

func TestPlainCallToATLSPortSuggestsHTTPS(t *testing.T) {
	node := httptest.NewTLSServer(http.NotFoundHandler())
	defer node.Close()
	_, err := newClient(t, Options{}, strings.Replace(node.URL, "https", "http", 1)).Cluster(t.Context())
	if err == nil || !strings.Contains(err.Error(), "write https://") {
		t.Errorf("got %v", err)
	}
}
