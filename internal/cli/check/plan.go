// Package check measures RDMA between nodes, with pairs of unprivileged Pods.
package check

// Pair is a sending and a receiving node.
type Pair struct{ From, To string }

// Rounds lays the nodes in a ring, where each sends to the next. So each is tried in both
// directions, and with two peers if there are two, which tells a bad node from a bad path.
// No node is in a round twice; that takes two rounds, or three for an odd number.
func Rounds(nodes []string) [][]Pair {
	if len(nodes) < 2 {
		return nil
	}
	rounds := make([][]Pair, 2+len(nodes)%2)
	for i, node := range nodes {
		round := i % 2
		if i == len(nodes)-1 {
			round = len(rounds) - 1
		}
		rounds[round] = append(rounds[round], Pair{node, nodes[(i+1)%len(nodes)]})
	}
	return rounds
}
