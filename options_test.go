package steady_test

import (
	"errors"
	"math"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// eachNumericOption visits every number in the options, so that a new one cannot go unchecked.
func eachNumericOption(v reflect.Value, prefix string, visit func(name string, field reflect.Value)) {
	for field, value := range v.Fields() {
		switch {
		case value.Kind() == reflect.Struct:
			eachNumericOption(value, prefix+field.Name+".", visit)
		case value.CanInt() || value.CanFloat():
			visit(prefix+field.Name, value)
		}
	}
}

func TestInvalidOptionsAreAllNamedInOneError(t *testing.T) {
	for _, bad := range []float64{-1, math.NaN(), math.Inf(-1)} {
		var names []string
		transport, err := steady.NewStandardTransport(nil, func(o *steady.Options) {
			eachNumericOption(reflect.ValueOf(o).Elem(), "", func(name string, field reflect.Value) {
				names = append(names, name)
				if field.CanInt() {
					field.SetInt(-1)
				} else {
					field.SetFloat(bad)
				}
			})
		})
		assert.Nil(t, transport)
		require.ErrorAs(t, err, new(*steady.OptionError))
		for _, name := range append(names, "Option 1") {
			assert.Equal(t, 1, strings.Count(err.Error(), "steady: "+name+" "), "%s with %v", name, bad)
		}
	}
}

func TestInvalidOptionsOfOtherKinds(t *testing.T) {
	for want, option := range map[string]steady.Option{
		"Breaker.FailureRatio must be between 0 and 1, got 1.5":      func(o *steady.Options) { o.Breaker.FailureRatio = 1.5 },
		"Retry.Jitter must be between 0 and 1, got +Inf":             func(o *steady.Options) { o.Retry.Jitter = math.Inf(1) },
		"Retry.Backoff must be one of exponential, linear, constant": func(o *steady.Options) { o.Retry.Backoff = 7 },
		"Base must not be nil":                                       steady.WithBase((*http.Transport)(nil)),
		"Observers[0] must not be nil":                               steady.WithObserver(nil),
		"Plugins[0] must not be nil":                                 func(o *steady.Options) { o.Plugins = []steady.Plugin{nil} },
		"Breakers must come from another transport":                  func(o *steady.Options) { o.Breakers = new(steady.Breakers) },
	} {
		_, err := steady.NewStandardTransport(option)
		assert.ErrorContains(t, err, want)
	}
}

func TestInvalidLayers(t *testing.T) {
	for want, layers := range map[string][]steady.Layer{
		"layer 2 must not be nil":             {passingLayer, nil},
		"layer 1 must not be nil":             {(*strategies.Retry)(nil)},
		"Retry is listed twice":               {strategies.Retry{}, &strategies.Retry{}},
		"layer 1 returned a nil RoundTripper": {strategies.LayerFunc(func(http.RoundTripper) http.RoundTripper { return nil })},
	} {
		_, err := steady.Compose(func(*steady.Options) []steady.Layer { return layers })
		require.ErrorContains(t, err, want)
	}
	_, err := steady.Compose(nil)
	require.Error(t, err)

	body := newSpiedBody()
	alone := strategies.Retry{MaxRetries: -1}.Wrap(cannedBase(nil))
	_, err = alone.RoundTrip(newRequest(t.Context(), "POST", "http://api.test", body))
	require.ErrorContains(t, err, "Retry.MaxRetries")
	assert.True(t, body.closed.Load())
}

func TestOptionsAtTheirExtremesNeverInvalidateOthers(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		eachNumericOption(reflect.ValueOf(new(steady.Options)).Elem(), "", func(name string, field reflect.Value) {
			values := []int64{0}
			if field.Type() == reflect.TypeFor[time.Duration]() || field.Type() == reflect.TypeFor[int]() {
				values = append(values, 1, math.MaxInt)
			}
			for _, value := range values {
				s.use(func(o *steady.Options) {
					eachNumericOption(reflect.ValueOf(o).Elem(), "", func(other string, field reflect.Value) {
						if other == name {
							field.Set(reflect.ValueOf(value).Convert(field.Type()))
						}
					})
				})
				s.Script(statusScript(503, 200)...)
				require.NoError(t, s.get().err, "%s = %d", name, value)
			}
		})
	})
}

func TestOptionsOfZeroAreNotReplacedByDefaults(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) { *o = steady.Options{Base: o.Base} })
		s.Script(httptestutil.Delay(time.Hour, httptestutil.Status(503)))
		for range 30 {
			require.Equal(t, 503, s.get().status)
		}
		assert.Equal(t, 30, s.hits())
	})
}

func TestPluginsStopOnceInReverseOrder(t *testing.T) {
	var stopped []string
	plugin := func(name string) steady.Plugin {
		return func(*steady.Transport) (func() error, error) {
			return func() error { stopped = append(stopped, name); return nil }, nil
		}
	}
	transport, err := steady.NewStandardTransport(func(o *steady.Options) { o.Plugins = []steady.Plugin{plugin("a"), plugin("b")} })
	require.NoError(t, err)
	require.NoError(t, errors.Join(transport.Close(), transport.Close()))

	broken := func(*steady.Transport) (func() error, error) { return nil, assert.AnError }
	_, err = steady.NewStandardTransport(func(o *steady.Options) { o.Plugins = []steady.Plugin{plugin("c"), broken, plugin("d")} })
	require.ErrorIs(t, err, assert.AnError)
	assert.Equal(t, []string{"b", "a", "c"}, stopped)
}

func TestEndpointPortMustBeAPort(t *testing.T) {
	_, err := steady.NewStandardTransport(func(o *steady.Options) { o.Endpoints = []steady.Endpoint{{URL: "https://a.test:99999"}} })
	require.ErrorContains(t, err, "Endpoints[0].URL")
}
