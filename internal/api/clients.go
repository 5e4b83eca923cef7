package api

import "time"

// Connection is one AMQP client.
type Connection struct {
	Node string `json:"node"`
	// Remote is the host and port that it came from.
	Remote string `json:"remote"`
	// Transport is amqp, amqps, ws or wss.
	Transport   string `json:"transport"`
	User        string `json:"user"`
	ContainerID string `json:"container_id"`
	// Product is the library and version that the client says it is.
	Product string    `json:"product"`
	Since   time.Time `json:"since"`
}

// Connections answers GET /api/v1/connections.
type Connections struct {
	Connections []Connection `json:"connections"`
	// Total counts those that match, also beyond the limit.
	Total int `json:"total"`
	// Silent names the nodes that did not answer, whose clients are missing here.
	Silent []string `json:"silent"`
}

// Consumer is one link that takes messages from a queue, or browses it.
type Consumer struct {
	Queue string `json:"queue"`
	Node  string `json:"node"`
	// Client is its container id, a slash, and the link's name.
	Client   string `json:"client"`
	Selector string `json:"selector,omitempty"`
	Priority int    `json:"priority"`
	// Credit is how many more messages it has asked for.
	Credit int `json:"credit"`
	// Held counts the messages that it has not settled, and HeldSeconds is for how long.
	Held        int     `json:"held"`
	HeldSeconds float64 `json:"held_seconds"`
	// Groups counts the message groups that are bound to it.
	Groups    int  `json:"groups"`
	Browse    bool `json:"browse"`
	Exclusive bool `json:"exclusive"`
}

// Consumers answers GET /api/v1/consumers. Total and Silent are as in [Connections].
type Consumers struct {
	Consumers []Consumer `json:"consumers"`
	Total     int        `json:"total"`
	Silent    []string   `json:"silent"`
}
