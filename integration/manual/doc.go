// Package manual tests what the manual tells a reader to do: that its Go blocks
// compile, and that the README's steps install steady and run a first program.
//
// A Go block is a whole file that starts with "package", or statements for the
// body of a function that returns an error. Statements get their imports added,
// may leave variables unused, and have these in scope:
//
//	ctx context.Context, req *http.Request, client *http.Client,
//	transport *steady.Transport, base http.RoundTripper, t *testing.T
//
// Run it with -count=1: go test does not notice changes to pages outside this module.
package manual
