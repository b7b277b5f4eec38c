package peek

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type source struct {
	io.Reader
	closed bool
}

func (s *source) Close() error {
	s.closed = true
	return nil
}

// respond returns a response whose body is "answer", ended by the given error.
func respond(length int64, end error) (*http.Response, *source) {
	body := &source{Reader: io.MultiReader(strings.NewReader("answer"), iotest.ErrReader(end))}
	return &http.Response{ContentLength: length, Body: body}, body
}

func TestAhead(t *testing.T) {
	for limit, c := range map[int64]struct {
		want string
		err  error
	}{0: {"", nil}, 3: {"ans", nil}, 6: {"answer", nil}, 7: {"answer", io.EOF}, math.MaxInt64: {"answer", io.EOF}} {
		resp, body := respond(math.MaxInt64, io.EOF) // a declared length reserves little
		data, err := Ahead(resp, limit)
		assert.Equal(t, c.want, string(data))
		assert.Equal(t, c.err, err)
		require.NoError(t, iotest.TestReader(resp.Body, []byte("answer")))
		resp.Body.Close()
		assert.True(t, body.closed)
	}
}

func TestWhole(t *testing.T) {
	cut := fmt.Errorf("cut: %w", io.EOF)
	for name, c := range map[string]struct {
		length, limit int64
		end           error
		whole         bool
		err           error
	}{
		"at the limit":      {-1, 6, io.EOF, true, nil},
		"no limit":          {6, math.MaxInt64, io.EOF, true, nil},
		"found too long":    {-1, 5, io.EOF, false, nil},
		"declared too long": {6, 5, io.EOF, false, nil},
		"cut":               {-1, 9, cut, false, cut},
	} {
		t.Run(name, func(t *testing.T) {
			resp, body := respond(c.length, c.end)
			whole, err := Whole(resp, c.limit)
			assert.Equal(t, c.whole, whole)
			assert.Equal(t, c.err, err)
			assert.Equal(t, c.whole, body.closed)

			data, err := io.ReadAll(resp.Body)
			assert.Equal(t, "answer", string(data))
			assert.Equal(t, c.err, err, "the caller meets the error in its place")
		})
	}
}
