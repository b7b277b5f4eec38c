package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	repository = "../.."
	// patience bounds every wait. It is long because the machine may be busy.
	patience = 40 * time.Second
)

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// startServer runs a program until the test ends. The program picks its own port:
// the first group of announcement finds the address in its output.
func startServer(t *testing.T, announcement, path string, args ...string) (url string) {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		output.Close()
		if t.Failed() {
			t.Logf("%s wrote:\n%s", path, readFile(t, output.Name()))
		}
	})

	var match []string
	waitFor(t, path+" to listen", func() bool {
		match = regexp.MustCompile(announcement).FindStringSubmatch(readFile(t, output.Name()))
		return match != nil
	})
	return "http://" + match[1]
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func runIn(t *testing.T, dir, path string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
