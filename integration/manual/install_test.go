package manual

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/integration/internal/program"
)

// placeholder stands for the checkout in the README's steps.
const placeholder = "/path/to/steady"

var release = gomodule.Version{Path: module, Version: "v0.1.0"}

// A newcomer has an empty module outside the checkout, with the README's first program in it.
type newcomer struct {
	t   *testing.T
	dir string
	env []string
}

// newNewcomer asks the given proxies before the configured ones.
//
// Its module cache is its own, so that no run sees another's copy of steady. The
// shared cache only serves it as a proxy, which saves downloads.
func newNewcomer(t *testing.T, proxies ...string) *newcomer {
	shared := output(t, exec.Command("go", "env", "GOMODCACHE"))
	proxies = append(proxies, "file://"+filepath.Join(shared, "cache", "download"), output(t, exec.Command("go", "env", "GOPROXY")))
	n := &newcomer{t: t, dir: t.TempDir(), env: append(os.Environ(),
		"GOPROXY="+strings.Join(proxies, ","),
		"GOMODCACHE="+t.TempDir(),
		"GOFLAGS=-modcacherw -buildvcs=false",
		"GOWORK=off",
		"GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"),
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_ALLOW_PROTOCOL=file",
	)}
	n.shell("go mod init example.com/newcomer")
	writeFile(t, filepath.Join(n.dir, "main.go"), []byte(readBlocks(t, "go", "README.md")[0].code))
	return n
}

func (n *newcomer) shell(script string, args ...string) string {
	n.t.Helper()
	cmd := exec.Command(program.Find(n.t, "sh"), append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = n.dir, n.env
	return output(n.t, cmd)
}

// follow runs the one block of the README's "Install" that holds the given word.
func (n *newcomer) follow(word, steady string) {
	n.t.Helper()
	steps := slices.DeleteFunc(readBlocks(n.t, "sh", "README.md"), func(b block) bool {
		return b.section != "Install" || !strings.Contains(b.code, word)
	})
	require.Len(n.t, steps, 1)
	require.Contains(n.t, steps[0].code, placeholder)
	n.shell(strings.ReplaceAll(steps[0].code, placeholder, steady))
}

// runFirstProgram builds and runs it, and returns the version of steady in it.
func (n *newcomer) runFirstProgram() (version string) {
	t := n.t
	t.Helper()
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(http.StatusServiceUnavailable), httptestutil.Status(http.StatusOK))
	defer server.Close()

	assert.Equal(t, "200 OK", n.shell(`go build -o first . && ./first "$1"`, server.URL))
	assert.Len(t, server.Requests(), 2)

	info, err := buildinfo.ReadFile(filepath.Join(n.dir, "first"))
	require.NoError(t, err)
	var linked []string
	for _, dependency := range info.Deps {
		linked = append(linked, dependency.Path)
		if dependency.Path == module {
			version = dependency.Version
		}
	}
	assert.ElementsMatch(t, []string{module, "github.com/hashicorp/go-cleanhttp", "golang.org/x/time"}, linked, "neither OpenTelemetry nor YAML")
	return version
}

func writeFile(t *testing.T, path string, content []byte) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

// zipCheckout packs the working tree as a module proxy would serve it.
func zipCheckout(t *testing.T, path string) {
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&archive, release, checkout))
	writeFile(t, path, archive.Bytes())
}

func TestInstallFromAModuleZip(t *testing.T) {
	t.Parallel()
	proxy := t.TempDir()
	versions := filepath.Join(proxy, module, "@v")
	goMod, err := os.ReadFile(filepath.Join(checkout, "go.mod"))
	require.NoError(t, err)
	writeFile(t, filepath.Join(versions, "list"), []byte(release.Version))
	writeFile(t, filepath.Join(versions, release.Version+".info"), fmt.Appendf(nil, `{"Version": %q}`, release.Version))
	writeFile(t, filepath.Join(versions, release.Version+".mod"), goMod)
	zipCheckout(t, filepath.Join(versions, release.Version+".zip"))

	n := newNewcomer(t, "file://"+proxy)
	n.shell(`GONOSUMDB="$1" go get "$1@$2"`, module, release.Version)
	assert.Equal(t, release.Version, n.runFirstProgram())
}

func TestInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	program.Find(t, "git")
	// A repository of the working tree, since the checkout's own may lack the branch or the latest edits.
	archive, repository := filepath.Join(t.TempDir(), "steady.zip"), t.TempDir()
	zipCheckout(t, archive)
	require.NoError(t, zip.Unzip(repository, release, archive))

	n := newNewcomer(t)
	commit := n.shell(`cd "$1"
		unset $(git rev-parse --local-env-vars)
		git init --quiet --initial-branch main
		git add .
		git -c user.name=test -c user.email=test@example.com commit --quiet --message "Add steady"
		git rev-parse --short=12 HEAD`, repository)
	n.follow("insteadOf", repository)
	assert.Contains(t, n.runFirstProgram(), commit)
}

func TestInstallFromACheckout(t *testing.T) {
	t.Parallel()
	absolute, err := filepath.Abs(checkout)
	require.NoError(t, err)

	n := newNewcomer(t)
	n.follow("-replace", absolute)
	n.runFirstProgram()
	assert.Equal(t, absolute, n.shell(`go list -m -f '{{.Dir}}' "$1"`, module))
}
