package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Search narrows a list. Its zero value asks for the node's default number of entries.
type Search struct {
	// Text must occur in an entry's names, in any case.
	Text  string
	Limit int
}

func (s Search) query() url.Values {
	query := url.Values{"search": {s.Text}}
	if s.Limit != 0 {
		query.Set("limit", strconv.Itoa(s.Limit))
	}
	return query
}

// Names returns the names of the queues or addresses (kind says which) that start with a prefix.
func (c *Client) Names(ctx context.Context, kind, prefix string) (Names, error) {
	return call[Names](ctx, c, http.MethodGet, root+"/names?"+url.Values{"kind": {kind}, "prefix": {prefix}}.Encode(), nil)
}

// Connections returns the clients of every node.
func (c *Client) Connections(ctx context.Context, s Search) (Connections, error) {
	return call[Connections](ctx, c, http.MethodGet, root+"/connections?"+s.query().Encode(), nil)
}

// Consumers returns the consumers of one queue, or with no name those of all.
func (c *Client) Consumers(ctx context.Context, queue string, s Search) (Consumers, error) {
	query := s.query()
	query.Set("queue", queue)
	return call[Consumers](ctx, c, http.MethodGet, root+"/consumers?"+query.Encode(), nil)
}

// Explain says where a send to an address goes, and why messages wait.
func (c *Client) Explain(ctx context.Context, name string) (Explanation, error) {
	return call[Explanation](ctx, c, http.MethodGet, root+"/explain/"+segment(name), nil)
}

// Peek returns up to limit of a queue's waiting messages, with up to bodyBytes of each body.
func (c *Client) Peek(ctx context.Context, queue, selector string, limit, bodyBytes int) (Messages, error) {
	query := url.Values{"selector": {selector}, "limit": {strconv.Itoa(limit)}, "body_bytes": {strconv.Itoa(bodyBytes)}}
	return call[Messages](ctx, c, http.MethodGet, queuePath(queue)+"/messages?"+query.Encode(), nil)
}

// Move moves waiting messages to another queue.
func (c *Client) Move(ctx context.Context, queue string, m Move) (Moved, error) {
	return call[Moved](ctx, c, http.MethodPost, queuePath(queue)+"/move", m)
}

// Retry moves dead or expired messages back to where they came from.
func (c *Client) Retry(ctx context.Context, queue string, s Selection) (Moved, error) {
	return call[Moved](ctx, c, http.MethodPost, queuePath(queue)+"/retry", s)
}

// Send sends one durable message.
func (c *Client) Send(ctx context.Context, address string, m NewMessage) (Sent, error) {
	return call[Sent](ctx, c, http.MethodPost, addressPath(address)+"/messages", m)
}
