package monitoring

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/integration/internal/program"
)

const (
	rulesDir = repository + "/deploy/prometheus"
	shopDir  = repository + "/examples/shop"
	manual   = repository + "/docs/operations.md"

	// speedUp turns the rules' minute into three seconds.
	speedUp = 20
)

func TestRulesAtFullLength(t *testing.T) {
	promtool := program.Find(t, "promtool")
	runIn(t, rulesDir, promtool, "check", "rules", "--lint-fatal", "alerts.yml")
	runIn(t, rulesDir, promtool, "test", "rules", "alerts_test.yml")
}

func TestManualListsTheShippedAlerts(t *testing.T) {
	assert.Equal(t, shippedAlerts(t), groups(readFile(t, manual), "(?m)^\\| `(Steady\\w+)` \\|"))
}

func TestPrometheusWatchesTheShop(t *testing.T) {
	t.Parallel()
	path := program.Find(t, "prometheus")
	shop := startShop(t)
	p := startPrometheus(t, path, shop)
	const (
		failsFast = `ALERTS{alertname="SteadyBreakerOpen", alertstate="firing", client="inventory"}`
		hangs     = `ALERTS{alertname="SteadyBreakerOpen", alertstate="firing", client="recommendations"}`
	)

	post(t, shop+"/fakes/inventory/flaky")
	p.await(`rate(steady_call_duration_seconds_count{outcome="recovered"}[1m]) > 0`)
	require.Empty(t, p.query(`ALERTS{alertname="SteadyBreakerOpen"}`), "retries hide a flaky host")

	// The shop asks for recommendations only while inventory works, so they break first.
	post(t, shop+"/fakes/recommendations/hanging")
	post(t, shop+"/fakes/payments/hanging")
	p.await(hangs)
	post(t, shop+"/fakes/recommendations/ok")
	p.await(`steady_breakers{client="recommendations", state="closed"} == 1`)
	post(t, shop+"/fakes/inventory/failing")
	p.await(failsFast)
	post(t, shop+"/debug/steady/api/isolate?client=recommendations&key=https://retired.test")

	queries := documentedQueries(t)
	require.NotEmpty(t, queries)
	for _, query := range queries {
		p.await(query)
	}
	for _, alert := range shippedAlerts(t) {
		p.await(fmt.Sprintf(`count_over_time(ALERTS{alertname=%q}[10m])`, alert))
	}

	// Payments' probes hang, so scrapes find its breaker now open, now half-open.
	const payments = `{alertname="SteadyBreakerOpen", alertstate="firing", client="payments"}`
	p.await(`count_over_time(ALERTS` + payments + `[10m]) > 20`)
	for _, state := range []string{"open", "half_open"} {
		p.await(fmt.Sprintf(`changes(steady_breakers{client="payments", state=%q}[10m]) > 4`, state))
	}
	assert.Equal(t, http.StatusServiceUnavailable, statusOf(t, shop+"/readyz"))

	post(t, shop+"/fakes/inventory/ok")
	post(t, shop+"/fakes/payments/ok")
	p.await(`absent(ALERTS{alertname="SteadyBreakerOpen"})`)
	assert.Equal(t, http.StatusOK, statusOf(t, shop+"/readyz"))
	// The value of this series is when the alert became active, so a flap would change it.
	assert.Equal(t, []float64{0, 0, 0}, p.query(`changes(ALERTS_FOR_STATE{alertname="SteadyBreakerOpen"}[10m])`))
}

func groups(text, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func shippedAlerts(t *testing.T) []string {
	return groups(readFile(t, rulesDir+"/alerts.yml"), `- alert: (\w+)`)
}

// documentedQueries are the paragraphs of the manual's promql blocks.
func documentedQueries(t *testing.T) (queries []string) {
	for _, block := range groups(readFile(t, manual), "(?s)```promql\n(.*?)```") {
		queries = append(queries, strings.Split(block, "\n\n")...)
	}
	return queries
}

func startShop(t *testing.T) (url string) {
	binary := filepath.Join(t.TempDir(), "shop")
	runIn(t, shopDir, program.Find(t, "go"), "build", "-o", binary, ".")
	return startServer(t, `Serving at http://(\S+)\n`, binary, "-config", shopDir+"/clients.yaml", "-serve", "5m")
}

func post(t *testing.T, url string) {
	t.Helper()
	resp, err := http.Post(url, "", nil)
	require.NoError(t, err)
	resp.Body.Close()
	require.Equal(t, http.StatusOK, resp.StatusCode)
}

func statusOf(t *testing.T, url string) int {
	t.Helper()
	resp, err := http.Get(url)
	require.NoError(t, err)
	resp.Body.Close()
	return resp.StatusCode
}

type prometheus struct {
	t   *testing.T
	url string
}

func startPrometheus(t *testing.T, path, target string) prometheus {
	dir := t.TempDir()
	rules := regexp.MustCompile(`\b\d+[mh]\b`).ReplaceAllStringFunc(readFile(t, rulesDir+"/alerts.yml"), func(text string) string {
		d, err := time.ParseDuration(text)
		require.NoError(t, err)
		return fmt.Sprint((d / speedUp).Milliseconds(), "ms")
	})
	config := fmt.Sprintf(`
global: {scrape_interval: 250ms, evaluation_interval: 250ms}
rule_files: [alerts.yml]
scrape_configs: [{job_name: shop, static_configs: [{targets: [%q]}]}]
`, strings.TrimPrefix(target, "http://"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(rules), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))

	p := prometheus{t, startServer(t, `msg="Listening on" .*address=(\S+)\n`, path, "--web.listen-address=127.0.0.1:0",
		"--config.file="+filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path="+filepath.Join(dir, "data"))}
	waitFor(t, "Prometheus to be ready", func() bool { return statusOf(t, p.url+"/-/ready") == http.StatusOK })
	return p
}

// query returns the values of an instant query, without those that are not numbers.
func (p prometheus) query(query string) (values []float64) {
	p.t.Helper()
	resp, err := http.PostForm(p.url+"/api/v1/query", url.Values{"query": {query}})
	require.NoError(p.t, err)
	defer resp.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	require.NoError(p.t, json.NewDecoder(resp.Body).Decode(&answer))
	require.Empty(p.t, answer.Error, query)
	for _, sample := range answer.Data.Result {
		value, err := strconv.ParseFloat(strings.Trim(string(sample.Value[1]), `"`), 64)
		require.NoError(p.t, err)
		if !math.IsNaN(value) {
			values = append(values, value)
		}
	}
	return values
}

func (p prometheus) await(query string) {
	p.t.Helper()
	waitFor(p.t, "data from "+query, func() bool { return len(p.query(query)) > 0 })
}
