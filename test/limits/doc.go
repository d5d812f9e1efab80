// Package limits gives a running broker input at each stated limit and just past it, measures what a refusal
// allocates, and checks that every limit in the manual has a test.
package limits
