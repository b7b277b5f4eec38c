// Package admin lets load balancers and people see and control circuit breakers:
// a health check, a JSON API and a status page.
//
// Both handlers look at a [Source]. A clients.Registry is one, and [Transports]
// makes one of any transports:
//
//	health, err := admin.NewHealth(registry, "inventory", "payments")
//	if err != nil {
//		return err
//	}
//	status, err := admin.NewHandler(registry, admin.Options{Authorize: isOperator})
//	if err != nil {
//		return err
//	}
//	mux.Handle("/readyz", health)
//	mux.Handle("/debug/steady/", status)
//
// [Health] answers 503 while a critical client cannot get through, and 200
// otherwise. It suits a readiness check, never a liveness check: a restart does
// not mend a dependency.
//
// [NewHandler] serves the page and the API under any prefix. It is read-only
// without [Options.Authorize]. Whoever can reach either handler can read the
// names of clients and hosts, so serve them on an internal port or behind your
// own authentication.
//
// Nothing runs in the background, and nothing is added to the path of a call.
package admin
