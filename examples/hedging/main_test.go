package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStory(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Equal(t, `Both regions are well.
  GET answered by east (attempts: 1)
East hangs, so a hedge goes to west.
  GET answered by west (attempts: 2)
East is isolated, so even a write moves on.
  POST answered by west (attempts: 1)
`, out.String())
}
