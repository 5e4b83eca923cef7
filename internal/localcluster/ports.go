package localcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// A block is four ports in a row. Listening on the first claims the other
// three against every other user of this package on the machine, also while
// the node that uses them is down.
type block struct {
	claim               net.Listener
	amqp, http, cluster string
}

const blockSize = 4

func claimBlock() (block, error) {
	const blocks = (lastPort - firstPort) / blockSize
	start := rand.IntN(blocks)
	var err error
	for i := range blocks {
		port := firstPort + (start+i)%blocks*blockSize
		b := block{amqp: loopback(port + 1), http: loopback(port + 2), cluster: loopback(port + 3)}
		if b.claim, err = net.Listen("tcp", loopback(port)); err != nil {
			continue
		}
		if err = checkFree(b.amqp, b.http, b.cluster); err == nil {
			return b, nil
		}
		b.claim.Close()
	}
	return block{}, fmt.Errorf("no free ports from %d to %d: %w", firstPort, lastPort, err)
}

// checkFree fails if any of the addresses is in use, for TCP or UDP.
func checkFree(addrs ...string) error {
	for _, addr := range addrs {
		tcp, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		tcp.Close()
		udp, err := net.ListenPacket("udp", addr)
		if err != nil {
			return err
		}
		udp.Close()
	}
	return nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
