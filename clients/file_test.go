package clients_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/strategies"
)

func TestFixturesKeepTheirMeaning(t *testing.T) {
	t.Setenv("INVENTORY_TOKEN", "s3cret")
	inventory := steady.DefaultOptions()
	inventory.Name, inventory.TotalTimeout, inventory.AttemptTimeout = "inventory", 10*time.Second, time.Second
	inventory.Retry.MaxRetries, inventory.Retry.Delay = 2, 200*time.Millisecond
	inventory.Breaker.FailureRatio, inventory.Breaker.MinimumThroughput, inventory.Breaker.SamplingDuration = 0.5, 20, 30*time.Second

	const ms = time.Millisecond
	search := steady.DefaultOptions()
	search.Name, search.MaxKeys = "search.eu", 16
	search.TotalTimeout, search.TotalTimeoutCoversBody, search.AttemptTimeout = 2000*ms, true, 500*ms
	search.BodyIdleTimeout, search.StreamIdleTimeout = 5*time.Second, 90*time.Second
	search.Concurrency = strategies.Concurrency{
		Limit: 200, PerHost: 100, QueueSize: 50, QueueTimeout: 250 * ms, Adaptive: true, AdaptiveFloor: 10, HoldUntilBodyEnds: true,
	}
	search.Retry = strategies.Retry{
		MaxRetries: 4, Delay: 50 * ms, MaxDelay: 1000 * ms, Backoff: strategies.BackoffLinear, Jitter: 0.25, MaxRetryAfter: 3000 * ms,
		Budget: strategies.Budget{Ratio: 0.2, Reserve: 30}, Writes: strategies.WritesIdempotent, GenerateIdempotencyKey: true,
	}
	search.Breaker = strategies.Breaker{
		FailureRatio: 0.4, MinimumThroughput: 12, SamplingDuration: 20 * time.Second, QuietFailures: 3, ConsecutiveFailures: 8,
		BreakDuration: 2000 * ms, MaxBreakDuration: 8000 * ms, ProbeLease: 4000 * ms, SlowCall: 400 * ms,
	}
	search.Hedge = strategies.Hedge{MaxHedges: 1, Delay: 80 * ms, Quantile: 0.9}
	search.Endpoints = strategies.Endpoints{{URL: "https://eu.search.internal", Weight: 3}, {URL: "https://us.search.internal"}}
	search.RateLimit = strategies.RateLimit{PerSecond: 12.5, Burst: 5, PerClient: true, MaxWait: 300 * ms, SharedPause: 6000 * ms, FollowHeaders: true}
	search.Buffer.MaxBytes, search.Resume.MaxResumes = 65536, 2

	for path, wanted := range map[string][]steady.Options{"testdata/v1.yaml": {inventory, search}, "testdata/v1.json": {inventory}} {
		var sent *http.Request
		registry, err := clients.Load(path, answering(func(req *http.Request) { sent = req.Clone(t.Context()) }))
		require.NoError(t, err)
		for _, want := range wanted {
			got := optionsOf(registry)[want.Name]
			got.Base = nil
			assert.Equal(t, want, got, path)
		}
		get(t, clientOf(t, registry, "inventory"), "items")
		assert.Equal(t, "https://inventory.internal/v1/items", sent.URL.String())
		assert.Equal(t, http.Header{"Authorization": {"Bearer s3cret"}, "User-Agent": {"shop/1.0"}}, sent.Header)
	}
}

func TestSpellingsOfOneFile(t *testing.T) {
	t.Setenv("RETRIES", "10\n")
	const plain = "clients:\n  a:\n    total_timeout: 0s\n    retry:\n      max_retries: 10\n      jitter: 0.25\n"
	want := parse(t, plain).String()
	require.Contains(t, want, "max_retries: 10\n")
	for name, text := range map[string]string{
		"camel case":      strings.ReplaceAll(plain, "max_retries", "maxRetries"),
		"Go names":        "Clients: {a: {TotalTimeout: 0, Retry: {MaxRetries: 10, Jitter: .25}}}",
		"hyphens":         strings.ReplaceAll(plain, "_", "-"),
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"quoted":          `clients: {a: {total_timeout: "0", retry: {max_retries: "10", jitter: '0.25'}}}`,
		"leading zero":    strings.ReplaceAll(plain, "10", "010"),
		"whole float":     strings.ReplaceAll(plain, "10", "10.0"),
		"exponent":        strings.ReplaceAll(plain, "10", "1e1"),
		"variable":        strings.ReplaceAll(plain, "10", "${RETRIES}"),
		"document marks":  "---\n" + plain + "---\n# nothing\n",
		"empty sections":  "defaults:\n" + plain + "    breaker:\n    hedge: {}\n    headers:\n    base_url:\n    attempt_timeout: null\n",
		"JSON with tabs":  "{\n\t\"clients\":{\"a\":{\n\t\t\"totalTimeout\":0,\"retry\":{\"maxRetries\":10,\"jitter\":0.25}}}}",
		"from defaults":   "clients: {a: {retry: {jitter: 0.25}}}\ndefaults: {total_timeout: 0, retry: {max_retries: 10, jitter: 1}}",
		"merges":          "clients: {a: {<<: [{total_timeout: 0}, {totalTimeout: 1s}], retry: {<<: {maxRetries: 1, jitter: 0.25}, max_retries: 10}}}",
		"alias":           "defaults: &d {total_timeout: 0, retry: {max_retries: 10, jitter: 0.25}}\nclients: {a: *d}",
		"printed earlier": want,
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, parse(t, text).String()) })
	}
}

func TestBadFiles(t *testing.T) {
	const secret = "hunter2"
	t.Setenv("TOKEN", secret)
	t.Setenv("TWO_LINES", secret+"\r\nX-Admin: yes")
	t.Setenv("EMPTY", "")
	entry := func(text string) string { return "clients:\n  a:\n    " + text + "\n" }
	header := func(text string) string { return entry("base_url: http://a.test\n    headers:\n      " + text) }

	for text, want := range map[string]string{
		header("X: y\n      attempt_timeout: 1s"):       `line 6: client "a": headers.attempt_timeout is a setting, not a header; is it indented too far?`,
		header("baseUrl: http://b.test"):                "headers.baseUrl is a setting",
		header("Accept: */*"):                           "quote a value that starts with * or &",
		header("Authorization: Token token: " + secret): `quote a value that holds ": "`,
		entry("base_url: http://a.test:80800"):          "base_url must have a port from 1 to 65535",
		entry("base_url: http://a.test:0"):              "base_url must have a port from 1 to 65535",
		entry("endpoints: [http://a.test]"):             "endpoints[0] must be a section of keys and values; the keys here are url, weight",
		"client: {}":                                    "line 1: client is an unknown key; the keys here are defaults, clients",
		"clients:\n\ta:":                                "indent with spaces",
		"defaults: {max_keys: ${TOKEN}}":                "quote a ${NAME}",
		`{"clients": {"\ud83d\ude00": {}}}`:             "write the character itself",
		"- a":                                           "must be a section",
		"clients: [a]":                                  "clients must be a section",
		"clients: {a: {}, a: {}}":                       `client "a": is listed twice`,
		`clients: {"": {}}`:                             "a client needs a name",
		"clients: {[a]: {}}":                            "has a key that is not text",
		"clients: {a: {}}\n---\nclients: {}":            "more than one YAML document",
		"clients: {a: &a {<<: *a}}":                     "aliases contain themselves",
		"defaults: {retry: {jitter: 2}}":                "defaults: retry.jitter must be between 0 and 1, got 2",
		entry("retry: {max_retires: 1}"):                `line 3: client "a": retry.max_retires is an unknown key; the keys here are max_retries, delay,`,
		entry("retry.max_retries: 1"):                   "retry.max_retries is an unknown key",
		entry("retry: {delay: 1s, Delay: 2s}"):          `client "a": retry.Delay is set twice`,
		entry("retry: {<<: {delay: 1s, delay: 2s}}"):    "retry.delay is set twice",
		entry("Retry: {maxRetries: -1}"):                `line 3: client "a": Retry.maxRetries must not be negative, got -1`,
		entry("retry: {max_retries: 1.5}"):              "retry.max_retries must be a whole number",
		entry("retry: {max_retries: true}"):             "retry.max_retries must be a whole number",
		entry("max_keys: 1.000"):                        "max_keys must be a whole number",
		entry("max_keys: 99999999999999999999"):         "max_keys is too large",
		entry("max_keys: ${EMPTY}"):                     "max_keys must be a whole number",
		entry("max_keys: [1]"):                          "max_keys must be a single value",
		entry("retry: 3"):                               "retry must be a section",
		entry("retry: {jitter: nan}"):                   "retry.jitter must be between 0 and 1",
		entry("retry: {jitter: 50%}"):                   "retry.jitter must be a number",
		entry(`retry: {backoff: "${TOKEN}"}`):           "retry.backoff must be one of exponential, linear, constant",
		entry("retry: {writes: 1}"):                     "retry.writes must be one of never,",
		entry("total_timeout: 10"):                      "total_timeout must be a duration with a unit",
		entry("total_timeout: ${TOKEN}"):                "total_timeout must be a duration with a unit",
		entry("total_timeout: -1s"):                     "total_timeout must not be negative",
		entry("concurrency: {adaptive: 2}"):             "concurrency.adaptive must be true or false",
		entry("endpoints: http://a.test"):               "endpoints must be a list",
		entry("endpoints: [{weight: 1}]"):               "endpoints[0].url must be http:// or https://",
		entry("endpoints: [~]"):                         "endpoints[0].url must be http:// or https://",
		entry("Endpoints: [{URL: a.test/hunter2}]"):     "Endpoints[0].URL must be http:// or https://",
		entry("name: b"):                                "name is an unknown key",
		entry("base: b"):                                "base is an unknown key",
		entry("fallback: {}"):                           "fallback is an unknown key",
		entry("observers: []"):                          "observers is an unknown key",
		entry("retry: {delay_func: b}"):                 "retry.delay_func is an unknown key",
		entry("base_url: a.test/hunter2"):               "base_url must be a URL that starts with",
		entry("base_url: ${EMPTY}"):                     "base_url must be a URL that starts with",
		entry("base_url: http://u:hunter2@a.test"):      "base_url must not hold a user",
		entry("base_url: http://a.test/?k=hunter2"):     "base_url must not hold a query",
		entry("headers: {X-Key: hunter2}"):              `client "a": headers need a base_url`,
		entry("headers: hunter2"):                       "headers must be a section",
		entry("headers: {Authorization:Basic hunter2}"): "headers has an invalid header name",
		entry("headers: {X-Key: a, hunter2}"):           "headers has a name with no value",
		"clients: {a: {X-Key:hunter2}}":                 "(not shown) is an unknown key",
		header("X-Key: hunter2 ${STEADY_UNSET}"):        `line 5: client "a": headers.X-Key needs the environment variable STEADY_UNSET`,
		header("X-Key: ${TOKEN:-hunter2}"):              "headers.X-Key has a ${ that is not of the form",
		header("X-Key: ${hunter2"):                      "headers.X-Key has a ${ that is not of the form",
		header("X-Key: ${TWO_LINES}"):                   "headers.X-Key must not hold a line break",
		header("X-Key: *hunter2"):                       "an alias has no anchor",
		header("X-Key: &hunter2"):                       "has a name with no value",
		header("X-Key: #hunter2"):                       "has a name with no value",
		header("X-Key: !hunter2"):                       "headers.X-Key has a YAML tag",
		header("X-Key: [!!null hunter2]"):               "headers.X-Key has an empty item",
		header("X-Key: {hunter2: a}"):                   "headers.X-Key must be a single value",
		header(`X-Key: "hunter2`):                       "yaml: line",
		header("X-Key: a: hunter2"):                     "yaml: line",
		header("X-Key: hunter2\n      x-key: hunter2"):  "headers.x-key is set twice, first on line 5",
		header("host: hunter2"):                         "headers cannot set Host",
	} {
		registry, err := clients.Parse([]byte(text))
		if assert.ErrorContains(t, err, want, text) {
			assert.NotContains(t, err.Error(), secret, text)
			assert.Nil(t, registry)
		}
	}
}

func TestAllProblemsAreReportedOnce(t *testing.T) {
	path := writeFile(t, "defaults:\n  maxKeys: -1\nclients:\n  a: {max_keys: 1}\n  b: {total_timeout: 5}\n  c:\n")
	_, err := clients.Load(path)
	assert.EqualError(t, err, "clients: "+path+":2: defaults: maxKeys must not be negative, got -1\n"+
		"clients: "+path+`:5: client "b": total_timeout must be a duration with a unit, such as 250ms, 10s or 1m30s, or 0`)
	var invalid *steady.OptionError
	require.ErrorAs(t, err, &invalid)
	assert.Equal(t, "MaxKeys", invalid.Field)

	_, err = clients.Load(filepath.Join(t.TempDir(), "absent"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestLimits(t *testing.T) {
	t.Setenv("LARGE", strings.Repeat("x", 1<<14))
	largest := "clients: {a: {}}\n#"
	largest += strings.Repeat("x", 1<<20-len(largest))
	_, err := clients.Load(writeFile(t, largest))
	require.NoError(t, err)

	for want, text := range map[string]string{
		"larger than 1 MiB":            largest + "x",
		"expand to more than 4 MiB":    "clients:\n  c0: &c0 {}\n" + numbered(100, "  c%[2]d: &c%[2]d {<<: [*c%[1]d, *c%[1]d]}\n"),
		"variables to more than 4 MiB": "defaults:\n  headers:\n    A: " + strings.Repeat("${LARGE}", 257),
		"must hold at most 10000":      "clients:\n" + numbered(10_001, "  c%d-%d:\n"),
		"headers must hold at most":    "defaults:\n  headers:\n" + numbered(101, "    H%d: %d\n"),
		"too many errors":              numbered(1000, "k%d: %d\n"),
	} {
		_, err := clients.Load(writeFile(t, text))
		require.ErrorContains(t, err, want)
		assert.Less(t, len(err.Error()), 8000)
	}
}

func TestNamesAreTakenAsWritten(t *testing.T) {
	registry := parse(t, "clients: {b: {max_keys: 1}, B: {max_keys: 2}, a.b: {max_keys: 3}, a_b: {max_keys: 4}, 007: {max_keys: 5}}")
	var got []string
	for _, transport := range registry.Transports() {
		got = append(got, fmt.Sprint(transport.Options().Name, "=", transport.Options().MaxKeys))
	}
	assert.Equal(t, []string{"007=5", "B=2", "a.b=3", "a_b=4", "b=1"}, got)
	_, err := registry.Client("ab")
	assert.EqualError(t, err, `clients: unknown client "ab"; the known ones are ["007" "B" "a.b" "a_b" "b"]`)
}

func TestAListReplacesTheInheritedOne(t *testing.T) {
	got := optionsOf(parse(t, `
defaults: {endpoints: [{url: "http://a.test", weight: 5}, {url: "http://b.test"}]}
clients: {own: {endpoints: [{url: "http://c.test"}]}, none: {endpoints: []}, same: {endpoints: }}`))
	assert.Equal(t, strategies.Endpoints{{URL: "http://c.test"}}, got["own"].Endpoints)
	assert.Empty(t, got["none"].Endpoints)
	assert.Equal(t, strategies.Endpoints{{URL: "http://a.test", Weight: 5}, {URL: "http://b.test"}}, got["same"].Endpoints)
}

func TestHeaderValues(t *testing.T) {
	t.Setenv("FROM_FILE", "abc\n")
	t.Setenv("TRICKY", `${FROM_FILE}", x: [`)
	var sent http.Header
	registry := parse(t, `
defaults: {headers: {X-Kept: a, X-Replaced: a, X-Dropped: a}}
clients:
  a:
    base_url: http://a.test
    headers:
      x-replaced: b
      x-dropped: null
      X.Dotted_Name: 1.10
      X-Date: 2024-01-02
      X-List: [a, b]
      X-Trimmed: Bearer ${FROM_FILE}
      X-Tricky: ${TRICKY}
      X-Dollars: $5 $$ $${A}
`, answering(func(req *http.Request) { sent = req.Header }))
	get(t, clientOf(t, registry, "a"), "/")
	assert.Equal(t, http.Header{
		"X-Kept": {"a"}, "X-Replaced": {"b"}, "X.dotted_name": {"1.10"}, "X-Date": {"2024-01-02"}, "X-List": {"a", "b"},
		"X-Trimmed": {"Bearer abc"}, "X-Tricky": {`${FROM_FILE}", x: [`}, "X-Dollars": {"$5 $$ ${A}"},
	}, sent)
}

func TestPrintingMasksHeaders(t *testing.T) {
	t.Setenv("INVENTORY_TOKEN", "s3cret")
	registry, err := clients.Load("testdata/v1.yaml", func(o *steady.Options) { o.MaxKeys = 77 })
	require.NoError(t, err)
	printed := fmt.Sprintf("%+v", registry)
	assert.Contains(t, printed, "Authorization: '***'")
	assert.NotContains(t, printed, "s3cret")
	assert.Equal(t, 3, strings.Count(printed, "max_keys: 77"))
}

// The manual has to keep up with steady.Options.
func TestTheManualListsEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../docs/configuration.md")
	require.NoError(t, err)
	for line := range strings.Lines(parse(t, `clients: {url: {endpoints: [{url: "http://a.test"}]}}`).String()) {
		key, _, _ := strings.Cut(strings.TrimLeft(line, " -"), ":")
		assert.True(t, strings.Contains(string(manual), "`"+key+"`"), "docs/configuration.md lacks `%s`", key)
	}
}

// Whatever loads prints as a file that loads to the same, and no error
// shows what a variable holds.
func FuzzParse(f *testing.F) {
	const secret = "\u00a7ecret"
	f.Setenv("INVENTORY_TOKEN", secret)
	for _, path := range []string{"testdata/v1.yaml", "testdata/v1.json"} {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Add([]byte("defaults: &d {retry: {writes: '${INVENTORY_TOKEN}'}}\nclients: {a: {<<: [*d]}, b: *d}"))
	f.Add([]byte("clients: {'<<': , null: , a: {base_url: 'http://a.test/$${a}', headers: {A: [b, !!str c]}}}\n---\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		registry, err := clients.Parse(data)
		if err != nil {
			if !strings.Contains(string(data), "ecret") {
				require.NotContains(t, err.Error(), secret)
			}
			return
		}
		printed := registry.String()
		require.NoError(t, registry.ReloadFrom(data))
		require.Equal(t, printed, registry.String())
		if len(printed) <= 1<<20 {
			require.Equal(t, printed, parse(t, printed).String())
		}
	})
}

func TestHeadersMayResembleSettings(t *testing.T) {
	registry := parse(t, "clients: {a: {base_url: 'http://a.test:65535', headers: {Attempt-Timeout: 1, Retry: 2, api_key: 3}}}")
	assert.Contains(t, registry.String(), "Api_key: '***'\n      Attempt-Timeout: '***'\n      Retry: '***'")
}
