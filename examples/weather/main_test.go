package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStory(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Regexp(t, `^The API is up.
  Lisbon: sunny, 21 °C
The API is down.
  Lisbon: sunny, 21 °C \(as of \d+ s ago\)
  Oslo: no forecast
The API is back.
  Lisbon: rain, 14 °C
  Oslo: rain, 14 °C
$`, out.String())
}
