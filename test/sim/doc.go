// Package sim runs a whole group in one process from one seed, on the product's own code, and holds it to its
// promises through partitions, crashes, damaged files and changes of members.
//
//	go test ./test/sim                                         # a few hundred seeds
//	go test ./test/sim -run Seeds -v -seeds 100000 -timeout 0  # more, with the counts of what happened
//	go test ./test/sim -run Seeds -v -seed 17 -events           # one seed, step by step
//	go test ./test/sim -run Seeds -features 1                  # every seed with timers, transactions and pops
//	go test ./test/sim -run Seeds -twice                       # every seed twice, comparing the traces
//
// The clock of a synctest bubble is the scheduler. Every event has an instant of its own, and the clock moves only
// when all goroutines are blocked, so one runs at a time. The race detector cannot see that order, and would
// have nothing else to find, so the simulation is not built under it.
package sim
