package topology

// KindBridge is the kind of a Bridge.
const KindBridge Kind = "bridge"

// Bridge is a connection to a remote AMQP 1.0 broker, with what crosses it.
type Bridge struct {
	Name string `json:"name" yaml:"name"`
}

// Ref identifies the bridge by its name.
func (b Bridge) Ref() Ref { return Ref{KindBridge, b.Name} }

func (b Bridge) validate() error { return checkName("a bridge name", b.Name) }
