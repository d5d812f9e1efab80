//go:build !amd64 || purego

package hmac8

// Fast says whether this processor has the vectors. Without them a Batch gains nothing.
var Fast = false

func compress(*state, *byte, int, int) { panic("hmac8: no vectors on this processor") }
