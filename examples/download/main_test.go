package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStory(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Equal(t, `The first connection is cut, and the second goes silent.
  the body broke (error); asking for the rest
  the body broke (body_idle_timeout); asking for the rest
  got 8 MiB; SHA-256 matches: true
The connection is cut, and the file is replaced.
  the body broke (error); asking for the rest
  failed after 3 MiB: unexpected EOF
`, out.String())
}
