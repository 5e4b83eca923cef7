package node

// watch shows a new member to operators.
func (n *Node) watch(m *member) { n.log.Debug("opened the data directory", "node", m.cluster.Name()) }
