package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/go-amqp"
)

func TestANodeThatAnswersGetsLongerThanAMuteOne(t *testing.T) {
	for answer, want := range map[string]time.Duration{"": connectTimeout, "AMQP\x03\x01\x00\x00": loginTimeout} {
		synctest.Test(t, func(t *testing.T) {
			client, node := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, node) }()
			if answer != "" {
				go func() { _, _ = io.WriteString(node, answer) }()
			}
			began := time.Now()
			_, err := Broker{login: amqp.SASLTypeAnonymous()}.connect(t.Context(), func(context.Context) (net.Conn, error) { return client, nil })
			if took := time.Since(began); !errors.Is(err, errNoAnswer) || took != want {
				t.Errorf("after the answer %q: gave up in %v with %v, want %v", answer, took, err, want)
			}
		})
	}
}

func TestPlainConnectionToATLSPortSuggestsAMQPS(t *testing.T) {
	client, node := net.Pipe()
	go func() {
		defer node.Close()
		_ = tls.Server(node, new(tls.Config)).HandshakeContext(t.Context())
	}()
	_, err := Broker{URL: "amqp://node", login: amqp.SASLTypeAnonymous()}.connect(t.Context(), func(context.Context) (net.Conn, error) { return client, nil })
	if err == nil || !strings.Contains(err.Error(), "write amqps://") {
		t.Errorf("got %v", err)
	}
}
