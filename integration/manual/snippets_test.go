package manual

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// namedPackages are those that a block may use beside the standard library's and
// steady's, and those whose name is ambiguous. modules_test.go keeps their modules in go.mod.
var namedPackages = map[string]string{
	"rand":     "math/rand/v2",
	"template": "html/template",

	"otel":      "go.opentelemetry.io/otel",
	"attribute": "go.opentelemetry.io/otel/attribute",
	"metric":    "go.opentelemetry.io/otel/metric",
	"trace":     "go.opentelemetry.io/otel/trace",
	"sdkmetric": "go.opentelemetry.io/otel/sdk/metric",
	"sdktrace":  "go.opentelemetry.io/otel/sdk/trace",
	"otelhttp":  "go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp",

	"assert":  "github.com/stretchr/testify/assert",
	"require": "github.com/stretchr/testify/require",
	"oauth2":  "golang.org/x/oauth2",
	"aws":     "github.com/aws/aws-sdk-go-v2/aws",
	"s3":      "github.com/aws/aws-sdk-go-v2/service/s3",
}

func knownPackages(t *testing.T) map[string]string {
	known := map[string]string{}
	for imported := range strings.FieldsSeq(output(t, exec.Command("go", "list", "-e", "-find", "std", module+"/..."))) {
		if !strings.Contains(imported, "internal") && !strings.HasPrefix(imported, "vendor/") &&
			!strings.HasPrefix(imported, module+"/examples/") && !strings.HasPrefix(imported, module+"/integration") {
			known[path.Base(imported)] = imported
		}
	}
	maps.Copy(known, namedPackages)
	return known
}

// The inner braces let a block declare a name that is already in scope.
const statements = `package snippet
func _(ctx context.Context, req *http.Request, client *http.Client, transport *steady.Transport, base http.RoundTripper, t *testing.T) error {{
%s}
return nil
}`

// A snippet is a block made into a file, whose positions are those of its page.
type snippet struct {
	*ast.File
	whole bool
}

func parse(files *token.FileSet, b block, known map[string]string) (snippet, error) {
	source := fmt.Sprintf("//line %s:%d:1\n%s", b.page, b.line, b.code)
	if _, err := parser.ParseFile(token.NewFileSet(), "", source, parser.PackageClauseOnly); err == nil {
		file, err := parser.ParseFile(files, "", source, parser.SkipObjectResolution)
		return snippet{file, true}, err
	}
	file, err := parser.ParseFile(files, "", fmt.Sprintf(statements, source), parser.SkipObjectResolution)
	if err == nil {
		addImports(file, known)
	}
	return snippet{File: file}, err
}

// addImports imports every known package whose name stands before a dot, even if a variable hides it.
func addImports(file *ast.File, known map[string]string) {
	uses := map[string]token.Pos{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if name, ok := selector.X.(*ast.Ident); ok && known[name.Name] != "" {
				uses[name.Name] = name.Pos()
			}
		}
	}
	imports := &ast.GenDecl{Tok: token.IMPORT}
	for name, use := range uses {
		quoted := &ast.BasicLit{ValuePos: use, Kind: token.STRING, Value: strconv.Quote(known[name])}
		spec := &ast.ImportSpec{Name: ast.NewIdent(name), Path: quoted}
		imports.Specs, file.Imports = append(imports.Specs, spec), append(file.Imports, spec)
	}
	file.Decls = slices.Insert(file.Decls, 0, ast.Decl(imports))
}

// build compiles all that the snippets import, with one go command.
func build(t *testing.T, files *token.FileSet, snippets []snippet) types.Importer {
	args := []string{"list", "-e", "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	for _, s := range snippets {
		for _, spec := range s.Imports {
			args = append(args, strings.Trim(spec.Path.Value, `"`))
		}
	}
	compiled := map[string]string{}
	for line := range strings.SplitSeq(output(t, exec.Command("go", args...)), "\n") {
		imported, file, _ := strings.Cut(line, " ")
		compiled[imported] = file
	}
	return importer.ForCompiler(files, "gc", func(imported string) (io.ReadCloser, error) {
		if compiled[imported] == "" {
			return nil, fmt.Errorf("%s does not build in the integration module", imported)
		}
		return os.Open(compiled[imported])
	})
}

// compile returns the blocks' errors. It uses go/types, since the compiler cannot tolerate an unused variable.
func compile(t *testing.T, blocks []block) (problems []string) {
	files, known := token.NewFileSet(), knownPackages(t)
	var snippets []snippet
	for _, b := range blocks {
		if s, err := parse(files, b, known); err != nil {
			problems = append(problems, err.Error())
		} else {
			snippets = append(snippets, s)
		}
	}
	imports := build(t, files, snippets)
	for _, s := range snippets {
		config := types.Config{Importer: imports, Error: func(err error) {
			if s.whole || !strings.Contains(err.Error(), " and not used") {
				problems = append(problems, err.Error())
			}
		}}
		_, _ = config.Check("snippet", files, []*ast.File{s.File}, nil) // Error has had them all
	}
	return problems
}

func TestEveryGoBlockCompiles(t *testing.T) {
	blocks := slices.Concat(readBlocks(t, "go", "*.md"), readBlocks(t, "go", "docs/*.md"))
	require.NotEmpty(t, blocks)
	for _, problem := range compile(t, blocks) {
		t.Error(problem)
	}
	t.Log(len(blocks), "blocks")
}

func TestMistakesAreReportedAtTheirLine(t *testing.T) {
	page := strings.ReplaceAll(`# Page
'''go
transport, err := steady.NewStandardTransport()
url := req.URL
fmt.Println(url.Host, time.Second)
'''
'''go
client.Transport = transport
transport.Missing()
'''
'''go
if {
'''
'''go
package main

func main() { fmt.Println() }
'''`, "'", "`")

	problems := compile(t, blocksOf("page.md", page))
	require.Len(t, problems, 3)
	assert.Regexp(t, `^page.md:12:4: missing condition`, problems[0])
	assert.Regexp(t, `^page.md:9:11: transport.Missing undefined`, problems[1])
	assert.Regexp(t, `^page.md:17:15: undefined: fmt`, problems[2])
}
