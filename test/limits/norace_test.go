//go:build !race

package limits

const raceFactor = 1
