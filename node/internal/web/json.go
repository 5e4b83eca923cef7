package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	"pontoon/cluster"
	"pontoon/internal/api"
	"pontoon/internal/backup"
)

// statuses gives the HTTP status of each error that is not the node's own fault.
var statuses = []struct {
	status int
	errs   []error
}{
	{http.StatusBadRequest, []error{cluster.ErrInvalid, cluster.ErrBadFilter, backup.ErrUnusable}},
	{http.StatusNotFound, []error{cluster.ErrNotFound, cluster.ErrNoAddress, cluster.ErrNoMember, cluster.ErrQueueDeleted}},
	{http.StatusConflict, []error{
		cluster.ErrAddressInUse, cluster.ErrRoutingType, cluster.ErrHasConsumers, cluster.ErrHasMessages, cluster.ErrFull, cluster.ErrRefused,
	}},
	{http.StatusServiceUnavailable, []error{cluster.ErrClosed, cluster.ErrOutcomeUnknown, context.DeadlineExceeded, context.Canceled}},
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Status
	}
	for _, s := range statuses {
		for _, target := range s.errs {
			if errors.Is(err, target) {
				return s.status
			}
		}
	}
	return http.StatusInternalServerError
}

func refuse(status int, format string, args ...any) error {
	return &api.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func writeError(w http.ResponseWriter, err error) {
	writeJSON(w, statusOf(err), api.Error{Message: err.Error()})
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
}

// decode reads a JSON body of at most limit bytes. An empty one leaves v alone.
func (r *request) decode(v any, limit int64) error {
	dec := json.NewDecoder(http.MaxBytesReader(r.w, r.Body, limit))
	dec.DisallowUnknownFields()
	err := dec.Decode(v)
	if err == nil {
		if _, err = dec.Token(); err == nil {
			err = errors.New("it holds more than one value")
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", limit)
	}
	if !errors.Is(err, io.EOF) {
		return refuse(http.StatusBadRequest, "the body is not the JSON that this route takes: %v", err)
	}
	return nil
}

// flag reads a parameter that is true or false.
func (r *request) flag(name string) (bool, error) {
	query := r.URL.Query()
	if !query.Has(name) {
		return false, nil
	}
	on, err := strconv.ParseBool(query.Get(name))
	if err != nil {
		return false, refuse(http.StatusBadRequest, "%s is %q; it must be true or false", name, query.Get(name))
	}
	return on, nil
}

// page returns the entries that ?after= and ?limit= ask for, and the next ?after=.
func page[T any](r *request, from func(after string) iter.Seq[T], name func(T) string) (entries []T, next string, err error) {
	query, limit := r.URL.Query(), defaultPage
	if query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > maxPage {
			return nil, "", refuse(http.StatusBadRequest, "limit is %q; it must be from 1 to %d", query.Get("limit"), maxPage)
		}
	}
	for entry := range from(query.Get("after")) {
		if len(entries) == limit {
			return entries, name(entries[limit-1]), nil
		}
		entries = append(entries, entry)
	}
	return entries, "", nil
}

// text renders an error for a field that is left out when all is well.
func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
