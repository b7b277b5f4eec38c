package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStory(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Equal(t, `The bank books a charge, and its answer is lost.
  fate unknown, so ask the bank before charging again (attempts: 1, charges booked: 1)
The same with an Idempotency-Key. The first retry is told 409, still running.
  201 Created (attempts: 3, charges booked: 1)
The bank is down.
  never sent, so it is safe to charge later (attempts: 4, charges booked: 0)
`, out.String())
}
