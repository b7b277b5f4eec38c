package project

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/steady-http/steady"
	root   = "."
)

var checkout = os.DirFS("../..")

// mayImport lists what each top folder's code may import beside the standard
// library and itself. An entry covers the packages beneath it.
var mayImport = map[string][]string{
	"httptestutil": {},
	"soak":         {},
	"internal":     {"classify"},
	"classify":     {"internal"},
	"strategies":   {"internal", "classify", "golang.org/x/time/rate"},
	root:           {"internal", "classify", "strategies", "github.com/hashicorp/go-cleanhttp"},
	"admin":        {"internal", "classify", "strategies", root},
	"telemetry":    {"internal", "classify", "strategies", root, "go.opentelemetry.io/otel"},
	"clients":      {"internal", "classify", "strategies", root, "go.yaml.in/yaml/v3", "github.com/go-viper/mapstructure/v2"},
}

func allowed(folder, imported string) bool {
	if first, _, _ := strings.Cut(imported, "/"); !strings.Contains(first, ".") {
		return imported != "unsafe" && imported != "C"
	}
	if within(imported, "go.opentelemetry.io/otel/sdk") { // the choice of an SDK is the program's
		return false
	}
	if imported == module {
		imported = root
	}
	imported = strings.TrimPrefix(imported, module+"/")
	return within(imported, folder) || slices.ContainsFunc(mayImport[folder], func(entry string) bool { return within(imported, entry) })
}

func within(name, parent string) bool { return name == parent || strings.HasPrefix(name, parent+"/") }

// libraryFiles returns the module's Go files, without tests and example programs.
func libraryFiles(t *testing.T) (files []string) {
	require.NoError(t, fs.WalkDir(checkout, root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == root:
			return err
		case entry.IsDir():
			_, err := fs.Stat(checkout, path.Join(name, "go.mod"))
			if err == nil || name == "examples" || entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._") {
				return fs.SkipDir
			}
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			files = append(files, name)
		}
		return nil
	}))
	return files
}

func TestImportsRunOneWay(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range libraryFiles(t) {
		folder, _, _ := strings.Cut(path.Dir(name), "/")
		require.Contains(t, mayImport, folder, "%s: give the new package its place in mayImport", name)
		seen[folder] = true

		source, err := fs.ReadFile(checkout, name)
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			if !allowed(folder, imported) {
				t.Errorf("%s may not import %s", name, imported)
			}
		}
	}
	assert.Len(t, seen, len(mayImport), "every folder in mayImport is checked")
}

func TestImportsTheWrongWayAreCaught(t *testing.T) {
	for _, c := range [][2]string{
		{"classify", module + "/strategies"},
		{"strategies", module},
		{"internal", module + "/strategies"},
		{root, module + "/telemetry"},
		{root, "go.opentelemetry.io/otel/metric"},
		{"admin", "go.yaml.in/yaml/v3"},
		{"clients", module + "/telemetry"},
		{"telemetry", "go.opentelemetry.io/otel/sdk/metric"},
		{"httptestutil", "github.com/stretchr/testify/assert"},
		{"strategies", "unsafe"},
	} {
		assert.False(t, allowed(c[0], c[1]), c)
	}
}
