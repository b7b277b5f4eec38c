// Package integration tests steady against real servers, proxies and client
// libraries, all on loopback. It is a module of its own, so that none of them
// reaches a user's go.mod.
//
// A test that needs a program, such as nginx or git, is skipped if the program is
// missing, unless the environment variable CI is set: then it fails.
package integration
