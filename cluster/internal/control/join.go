package control

import (
	"errors"
	"fmt"
	"maps"

	"pontoon/cluster/internal/catalog"
	"pontoon/cluster/internal/datadir"
	"pontoon/cluster/internal/peer"
	"pontoon/internal/beat"
	"pontoon/raftlog"
)

func (p *Plane) joinRequest() *catalog.Request {
	return p.stamp(catalog.Request{Join: &catalog.Join{
		Name: p.name, Addr: p.Addr(), AMQPAddr: p.cfg.AdvertiseAMQP, Version: catalog.Version, Nonce: p.nonce,
	}})
}

// join has the catalog admit this node, or note its new boot, and waits for that
// entry. Until then the local catalog may be far behind what this node once
// knew, so nothing acts on it.
func (p *Plane) join() error {
	p.health.waitFor(errNoLeader)
	for {
		index, err := p.forward(p.ctx, p.joinRequest())
		switch {
		case err == nil:
			p.health.waitFor(errors.New("catching up with the catalog"))
			return p.awaitIndex(p.ctx, index)
		case errors.Is(err, catalog.ErrRemoved):
			return err
		case errors.Is(err, catalog.ErrOldCopy):
			// Merely to stop would not do: each restart counts a boot, and one would pass.
			return p.condemn(&raftlog.DamageError{File: p.cfg.DataDir, Reason: err.Error()})
		}
		p.health.waitFor(fmt.Errorf("admission was %w", err))
		if !pause(p.ctx, slowRetry, nil) {
			return p.ctx.Err()
		}
	}
}

// watchForRemoval ends a node that is no longer a member. The catalog may stop
// replicating to it before it hears so; then its lease lapses, and it asks.
func (p *Plane) watchForRemoval() error {
	for pause(p.ctx, beat.Next(slowRetry), nil) {
		if p.State().Removed(p.self) {
			return catalog.ErrRemoved
		}
		if p.lease.lapse() > unreadyAfter {
			if _, err := p.forward(p.ctx, p.joinRequest()); errors.Is(err, catalog.ErrRemoved) {
				return err
			}
		}
	}
	return nil
}

// rememberPeers keeps the members' addresses on disk, so that a node finds the
// others again whatever it was told to join.
func (p *Plane) rememberPeers() {
	for p.ctx.Err() == nil {
		changed := p.changed.next()
		s, known := p.State(), p.dir.Identity()
		peers := map[peer.ID]string{}
		for _, m := range s.Members() {
			if m.ID != p.self {
				peers[m.ID] = m.Addr
			}
		}
		if alone := len(peers) == 0; alone != known.Alone || !maps.Equal(peers, known.Peers) {
			p.notePeers(known.Peers, peers)
			if err := p.dir.Update(func(id *datadir.Identity) { id.Peers, id.Alone = peers, alone }); err != nil {
				p.log.Warn("could not store the members' addresses", "error", err)
				pause(p.ctx, fileCheckInterval, nil)
			}
		}
		select {
		case <-changed:
		case <-p.ctx.Done():
		}
	}
}

func (p *Plane) notePeers(before, now map[peer.ID]string) {
	for id := range before {
		if _, member := now[id]; !member && p.State().Removed(id) {
			p.gossip.Forget(id)
		}
	}
	for id, addr := range now {
		if addr != "" {
			p.gossip.Remember(id, addr)
		}
	}
}
