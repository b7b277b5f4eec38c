package repeat

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGrantRaisesOneRequestAndLowersAll(t *testing.T) {
	plain := httptest.NewRequest(http.MethodPost, "http://shop.test", nil)
	granted := Grant(plain, 2)
	shallow, clone := granted.WithContext(granted.Context()), granted.Clone(granted.Context())
	otherMethod := new(*granted)
	otherMethod.Method = http.MethodDelete

	for name, test := range map[string]struct {
		req          *http.Request
		from0, from3 int
	}{
		"no grant":               {plain, 0, 3},
		"granted":                {granted, 2, 2},
		"granted again":          {Grant(granted, 1), 1, 1},
		"shallow copy":           {shallow, 2, 2},
		"clone":                  {clone, 0, 2},
		"other method":           {otherMethod, 0, 2},
		"reused context":         {plain.WithContext(granted.Context()), 0, 2},
		"carried":                {Carry(granted, clone), 2, 2},
		"carried from elsewhere": {Carry(clone, clone), 0, 2},
	} {
		assert.Equal(t, test.from0, Step(test.req, 0), name)
		assert.Equal(t, test.from3, Step(test.req, 3), name)
	}
}

func TestWithKeyLeavesTheRequestAlone(t *testing.T) {
	for _, header := range []http.Header{nil, {}, {keyHeader: nil}} {
		req := &http.Request{Header: header}
		assert.True(t, HasKey(WithKey(req, NewKey())))
		assert.False(t, HasKey(req))
	}
}
