package topology

// Kind is a kind of thing that a document declares.
type Kind string

// The kinds.
const (
	KindAddress      Kind = "address"
	KindQueue        Kind = "queue"
	KindVirtualTopic Kind = "virtual topic"
	KindComposite    Kind = "composite"
	KindPolicy       Kind = "policy"
	KindOption       Kind = "option"
)

// Ref identifies one declared thing.
type Ref struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

func (r Ref) String() string { return string(r.Kind) + " " + r.Name }

func (v VirtualTopic) ref() Ref {
	name := Canonical(v.Name) + " (prefix " + v.Prefix
	if v.Postfix != "" {
		name += ", postfix " + v.Postfix
	}
	return Ref{KindVirtualTopic, name + ")"}
}
