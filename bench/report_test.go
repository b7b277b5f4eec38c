package bench

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	printOnly = flag.Bool("report", false, "run TestReport and print its tables")
	update    = flag.Bool("update", false, "run TestReport and rewrite the tables and charts in docs/")
	brief     = flag.Bool("brief", false, "use one seed and few rounds, for a rough look")
)

const (
	pagePath = "../docs/performance.md"
	chartDir = "../docs/charts"
)

// Each section fills the part of the page between the markers of its name.
// Memory goes first, while no other section's timers keep garbage alive.
var sections = []struct {
	name    string
	measure func(*testing.T, *section)
}{
	{"memory", reportMemory},
	{"overhead", reportOverhead},
	{"features", reportFeatures},
	{"sockets", reportSockets},
	{"download", reportDownload},
	{"outages", reportOutages},
	{"hedging", reportHedging},
	{"quota", reportQuota},
	{"adaptive", reportAdaptive},
}

// TestReport fails if a subject misbehaves. A missed target is only reported,
// since timings depend on the machine.
func TestReport(t *testing.T) {
	if !*printOnly && !*update {
		t.Skip("takes minutes: pass -report or -update")
	}
	var verdicts []string
	for _, each := range sections {
		t.Run(each.name, func(t *testing.T) {
			var s section
			start := time.Now()
			each.measure(t, &s)
			text := s.markdown() + "\nMeasured on " + hardware() + ".\n"
			if *brief {
				text += "This was a rough run, with `-brief`.\n"
			}
			fmt.Printf("## %s (%.0f s)\n\n%s\n", each.name, time.Since(start).Seconds(), text)
			for _, target := range s.targets {
				verdicts = append(verdicts, fmt.Sprintf("%-6s %s: %s: %s", target.verdict(), each.name, target.claim, target.measured))
			}
			if *update && !t.Failed() {
				rewritePage(t, each.name, text)
			}
		})
	}
	fmt.Println(strings.Join(verdicts, "\n"))
}

func rewritePage(t *testing.T, name, text string) {
	page, err := os.ReadFile(pagePath)
	require.NoError(t, err)
	filled, err := fill(string(page), name, text)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(pagePath, []byte(filled), 0o644))
}

// fill replaces what stands between the markers of the given name.
func fill(page, name, text string) (string, error) {
	begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("no markers for section %q", name)
	}
	return before + begin + "\n" + text + "\n" + end + after, nil
}

func hardware() string {
	cpu := "an unknown processor"
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		cpu = string(model[1])
	}
	return fmt.Sprintf("%s, %d cores, %s/%s, %s", cpu, runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, runtime.Version())
}
