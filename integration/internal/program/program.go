// Package program finds the programs that tests need.
package program

import (
	"os"
	"os/exec"
	"testing"
)

// Find returns the path of the named program, from PATH or else from the given
// paths. If it is missing the test is skipped or, when CI is set, fails.
func Find(t testing.TB, name string, elsewhere ...string) string {
	t.Helper()
	for _, candidate := range append([]string{name}, elsewhere...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed, and CI never skips", name)
	}
	t.Skipf("skipped: %s is not installed", name)
	return ""
}
