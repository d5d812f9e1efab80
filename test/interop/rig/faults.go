package rig

import "syscall"

// Fault harms a group, and returns how to undo that. The followers are in a seeded order, and the
// first few of them are the most that can fall together with the leader while a majority is left.
type Fault struct {
	Name   string
	Kills  bool // the leader, and perhaps followers from the first on, but never the last
	Strike func(g *Group, leader *Node, followers, few []*Node) (undo func())
}

// Faults holds the kills, pauses and partitions.
var Faults = []Fault{
	{"kill the leader", true, func(g *Group, leader *Node, _, _ []*Node) func() { return g.Kill(leader) }},
	{"kill a majority", true, func(g *Group, leader *Node, followers, few []*Node) func() {
		return g.Kill(append([]*Node{leader}, followers[:len(few)+1]...)...)
	}},
	{"pause the leader", false, func(_ *Group, leader *Node, _, _ []*Node) func() { return pause(leader) }},
	{"pause a follower", false, func(_ *Group, _ *Node, followers, _ []*Node) func() { return pause(followers[0]) }},
	{"put the leader in a minority", false, func(g *Group, leader *Node, _, few []*Node) func() {
		g.Isolate(append([]*Node{leader}, few...)...)
		return g.Heal
	}},
	{"put followers in a minority", false, func(g *Group, _ *Node, followers, few []*Node) func() {
		g.Isolate(followers[:len(few)+1]...)
		return g.Heal
	}},
	{"lose packets to the leader", false, func(g *Group, leader *Node, followers, _ []*Node) func() {
		g.Cut(followers, []*Node{leader})
		return g.Heal
	}},
	{"lose packets from the leader", false, func(g *Group, leader *Node, followers, _ []*Node) func() {
		g.Cut([]*Node{leader}, followers)
		return g.Heal
	}},
}

// Kill ends some nodes with SIGKILL.
func (g *Group) Kill(nodes ...*Node) (revive func()) {
	g.t.Helper()
	for _, n := range nodes {
		n.Kill()
	}
	return g.Revive
}

func pause(n *Node) (resume func()) {
	n.Signal(syscall.SIGSTOP)
	return func() { n.Signal(syscall.SIGCONT) }
}
