package manual

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module   = "github.com/steady-http/steady"
	checkout = "../.."
)

// A block is one fenced block of a Markdown page.
type block struct {
	page     string
	line     int    // of its first line of code
	section  string // the heading above it
	language string
	code     string
}

func blocksOf(page, text string) (blocks []block) {
	var open *block
	var section string
	for i, line := range strings.Split(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &block{page: page, line: i + 2, section: section, language: language}
		case fence:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.code += line + "\n"
		case strings.HasPrefix(line, "#"):
			section = strings.TrimLeft(line, "# ")
		}
	}
	return blocks
}

// readBlocks returns the blocks in one language of the pages that match a pattern.
func readBlocks(t *testing.T, language, pattern string) (blocks []block) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(checkout, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, b := range blocksOf(strings.TrimPrefix(filepath.ToSlash(path), checkout+"/"), string(text)) {
			if b.language == language {
				blocks = append(blocks, b)
			}
		}
	}
	return blocks
}

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &stderr)
	return strings.TrimSpace(string(stdout))
}
