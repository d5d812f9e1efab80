// Package released holds every build to what earlier releases promised: it opens the stores that they wrote, and
// compares the public commands, keys, routes and protocols with those that they had. See docs/upgrade.md.
package released
