package headerlist

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSplit(t *testing.T) {
	for field, want := range map[string][]string{
		``:            {``},
		`a, b;c,`:     {`a`, ` b;c`, ``},
		`"a,b",c`:     {`"a,b"`, `c`},
		`"a\",b",c`:   {`"a\",b"`, `c`},
		`"a\\",b`:     {`"a\\"`, `b`},
		`a\,b`:        {`a\`, `b`},
		`a,"open,b,\`: {`a`, `"open,b,\`},
	} {
		assert.Equal(t, want, slices.Collect(Split(field, ',')), field)
		for first := range Split(field, ',') {
			assert.Equal(t, want[0], first)
			break
		}
	}
}
