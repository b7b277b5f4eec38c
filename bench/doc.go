// Package bench measures steady beside failsafe-go, go-retryablehttp, gobreaker
// and hedgedhttp, and writes the tables and charts of docs/performance.md.
// It is a module of its own, so that the peers stay out of users' go.mod.
//
//	go test                                       check the harness; time nothing
//	go test -run TestReport -report               print every table
//	go test -run TestReport/outages -report       print one section
//	go test -timeout 30m -run TestReport -update  also rewrite the page and its charts
//
// Name no package on those lines, or go test holds the output back.
package bench
