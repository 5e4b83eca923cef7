package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestConsoleNeedsNoLoginAndLoadsOnlyItself(t *testing.T) {
	h := newHandler(withoutCluster("secret"))
	for file, kind := range map[string]string{"/": "text/html", "/assets/app.js": "text/javascript", "/assets/base.css": "text/css"} {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest("GET", file, nil))
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Type"), kind) || w.Header().Get("Content-Security-Policy") != contentPolicy {
			t.Errorf("%s: %d %v", file, w.Code, w.Header())
		}
	}
	for _, file := range []string{"/assets/", "/package.json", "/assets/absent.js"} {
		expect(t, h, http.StatusUnauthorized, "GET "+file)
	}
}

func TestProfilesNeedTheLogin(t *testing.T) {
	const login = "Basic YWRtaW46c2VjcmV0" // admin:secret
	h := newHandler(withoutCluster("secret"))
	expect(t, h, http.StatusUnauthorized, "GET /debug/pprof/goroutine")
	expect(t, h, http.StatusBadRequest, "GET /debug/pprof/profile?seconds=86400", "Authorization", login)
	if dump := expect(t, h, http.StatusOK, "GET /debug/pprof/goroutine?debug=1", "Authorization", login); !strings.Contains(dump, "TestProfilesNeedTheLogin") {
		t.Errorf("this test is not in:\n%s", dump)
	}
	r, w := httptest.NewRequest("GET", "/debug/pprof/cmdline", nil), httptest.NewRecorder()
	r.Header.Set("Authorization", login)
	if h.ServeHTTP(w, r); w.Code != http.StatusNotFound {
		t.Errorf("the command line, which may hold a secret, is served: %d %s", w.Code, w.Body)
	}
}
