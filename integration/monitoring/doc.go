// Package monitoring tests the status page in Chromium, and the metrics, alert
// rules and documented queries in Prometheus.
//
// To keep the page's screenshots, run
//
//	go test -run Page -artifacts -outputdir DIR
package monitoring
