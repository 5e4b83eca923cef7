// Package console owns the web console's files. They hold no data, so they are
// served to anyone; the page then asks the HTTP API, which needs the login.
//
// The scripts are plain ES modules, served as they are written. "npm ci && npm
// run check" in this folder lints them and checks their types.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed assets
var assets embed.FS

// The operating system's table of types is not to be trusted with modules: a
// browser refuses one that comes as text/plain.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Routes returns a handler for each file, by its pattern in an [http.ServeMux].
func Routes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{"GET /{$}": serve("assets/index.html")}
	_ = fs.WalkDir(assets, ".", func(name string, entry fs.DirEntry, _ error) error { // embedded files do not fail
		if !entry.IsDir() && path.Ext(name) != ".html" {
			routes["GET /"+name] = serve(name)
		}
		return nil
	})
	return routes
}

func serve(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
		http.ServeFileFS(w, r, assets, name)
	}
}
