//go:build !linux || race

package sock

import "net"

// Direct returns c. The race detector, for one, must see its system calls.
func Direct(c net.Conn) net.Conn { return c }
