// Package soak holds only a test. It runs clients with every layer on through
// random faults, cancellations, reloads, isolations and panics, and checks after
// each round that no goroutine, permit, probe, connection or body is left, and at
// the end that the heap has not grown.
//
// By default it runs a few seeded rounds. For a longer run, or other draws:
//
//	go test -race ./soak -soak=2m -seed=7
package soak
