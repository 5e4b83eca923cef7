package web

import (
	"cmp"
	"net/http"

	"pontoon/cluster"
	"pontoon/internal/api"
	"pontoon/internal/topology"
)

func exportTopology(r *request) (any, error) {
	if _, err := r.view(); err != nil {
		return nil, err
	}
	return r.cluster.Export(r.ctx)
}

// applyTopology takes JSON, not a file: the client expands variables and
// includes, so a request can read neither this node's environment nor its disk.
func applyTopology(r *request) (any, error) {
	dryRun, badDryRun := r.flag("dry_run")
	prune, badPrune := r.flag("prune")
	var t *topology.Topology
	if err := cmp.Or(badDryRun, badPrune, r.decode(&t, maxTopologyBytes)); err != nil {
		return nil, err
	}
	if t == nil {
		return nil, refuse(http.StatusBadRequest, "the body is empty; send a topology, or {} for an empty one")
	}
	if _, err := r.view(); err != nil {
		return nil, err
	}
	changes, err := r.cluster.Apply(r.ctx, t, cluster.ApplyOptions{DryRun: dryRun, Prune: prune})
	answer := api.Applied{DryRun: dryRun, Changes: []api.Change{}}
	for _, c := range changes {
		answer.Changes = append(answer.Changes, api.Change(c))
	}
	return answer, err
}
