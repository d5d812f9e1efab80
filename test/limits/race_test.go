//go:build race

package limits

// The race detector empties pools at random, and turns off optimisations that save copies.
const raceFactor = 3
