package web

import (
	"cmp"
	"net/http"

	"pontoon/cluster"
	"pontoon/internal/topology"
	"pontoon/node/internal/auth"
)

// A need is what a route asks of its caller. The zero need is administrator.
type need func(*request) error

// authorize comes before every route.
func (r *request) authorize(n need) error {
	if n == nil {
		n = administrator
	}
	return n(r)
}

// anyUser is for a route that shows nothing of any address, filters what it
// shows with seesQueue and seesAddress, or calls an allow method itself.
func anyUser(*request) error { return nil }

// administrator needs the manage right on every address. A node that has just
// started does not know the users yet, so all but its own admin wait for them.
func administrator(r *request) error {
	if !caller(r.Request).IsNodeAdmin() {
		if _, err := r.view(); err != nil {
			return err
		}
	}
	return observer(r)
}

// observer is administrator for what must answer without a majority too. It
// goes by the users that this node last knew.
func observer(r *request) error { return forbid(caller(r.Request).Allow(auth.Manage, auth.Everything)) }

// administered is observer for a handler that is no route.
func administered(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := observer(&request{Request: r}); err != nil {
			writeError(w, err)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// onQueue needs a right on the queue in the path.
func onQueue(right auth.Right) need {
	return func(r *request) error { return r.allowQueue(right, r.name) }
}

// onAddress needs a right on the address in the path.
func onAddress(right auth.Right) need {
	return func(r *request) error { return r.allowAddress(right, r.name) }
}

func (r *request) allowAddress(right auth.Right, address string) error {
	if _, err := r.view(); err != nil {
		return err
	}
	return forbid(caller(r.Request).Allow(right, address))
}

// allowQueue takes a queue that does not exist to lie on the address of its name.
func (r *request) allowQueue(right auth.Right, name string) error {
	v, err := r.view()
	if err != nil {
		return err
	}
	q, _ := v.Queue(name)
	if q.Temporary && right == auth.Consume && observer(r) != nil {
		return refuse(http.StatusForbidden, "queue %q is temporary, so only its own client and administrators may read it", name)
	}
	topic, _ := v.Table().ConsumerQueue(name)
	q.Name, q.Address = name, cmp.Or(q.Address, topic, name)
	return forbid(caller(r.Request).AllowQueue(right, v.Table().Rules(), q.Queue))
}

// allowSend is for a destination as a client writes it: with a prefix, or as an FQQN.
func (r *request) allowSend(destination string) error {
	v, err := r.view()
	if err != nil {
		return err
	}
	to, err := v.Table().ParseAddress(destination)
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return forbid(caller(r.Request).AllowSend(v.Table(), to.Destination))
}

// allowDeclare is for a queue to be made, unless one of its name exists.
func (r *request) allowDeclare(v cluster.View, q topology.Queue) error {
	if existing, ok := v.Queue(q.Name); ok {
		q = existing.Queue
	}
	return forbid(caller(r.Request).AllowQueue(auth.Manage, v.Table().Rules(), q))
}

func (r *request) seesQueue(v cluster.View, q topology.Queue) bool {
	return caller(r.Request).AllowQueue(auth.Any, v.Table().Rules(), q) == nil
}

func (r *request) seesAddress(address string) bool {
	return caller(r.Request).Allow(auth.Any, address) == nil
}

func forbid(denial error) error {
	if denial == nil {
		return nil
	}
	return refuse(http.StatusForbidden, "%v", denial)
}
