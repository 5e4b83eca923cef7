package node_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/Azure/go-amqp"

	"pontoon/node"
)

// A broker inside a program or a test: start it on free ports, then use any
// AMQP 1.0 client.
func Example() {
	dir := must(os.MkdirTemp("", "pontoon"))
	defer func() { _ = os.RemoveAll(dir) }()

	broker := must(node.Start(node.Config{
		DataDir: dir, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", ClusterAddr: "127.0.0.1:0",
	}))
	defer func() { check(broker.Close()) }()
	ctx := context.Background()
	check(broker.WaitReady(ctx))

	conn := must(amqp.Dial(ctx, broker.AMQPURL(), nil))
	defer func() { check(conn.Close()) }()
	session := must(conn.NewSession(ctx, nil))

	sender := must(session.NewSender(ctx, "orders", nil))
	check(sender.Send(ctx, amqp.NewMessage([]byte("two pencils")), nil))

	receiver := must(session.NewReceiver(ctx, "orders", nil))
	message := must(receiver.Receive(ctx, nil))
	check(receiver.AcceptMessage(ctx, message))
	fmt.Printf("%s\n", message.GetData())
	// Output: two pencils
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
