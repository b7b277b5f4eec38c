// Download fetches a file over connections that break, and shows that the rest
// is resumed, but never from another version of the file.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

const mib = 1 << 20

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	server := httptestutil.NewServer(httptestutil.Config{})
	defer server.Close()

	transport, err := steady.NewStandardTransport(
		func(o *steady.Options) {
			o.Resume.MaxResumes = 5
			o.BodyIdleTimeout = time.Second
		},
		steady.WithObserver(func(_ context.Context, e steady.Event) {
			if e.Kind == strategies.EventResume {
				fmt.Fprintf(out, "  the body broke (%s); asking for the rest\n", e.Reason)
			}
		}),
	)
	if err != nil {
		return err
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	first, second := newFile(8*mib), newFile(8*mib)
	download := func() error {
		resp, err := client.Get(server.URL + "/backup.tar")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		hash := sha256.New()
		if n, err := io.Copy(hash, resp.Body); err != nil {
			fmt.Fprintf(out, "  failed after %d MiB: %v\n", n/mib, err)
		} else {
			fmt.Fprintf(out, "  got %d MiB; SHA-256 matches: %v\n", n/mib, [sha256.Size]byte(hash.Sum(nil)) == first.sum)
		}
		return nil
	}

	fmt.Fprintln(out, "The first connection is cut, and the second goes silent.")
	server.Script(first.breaking(3*mib, 0), first.breaking(2*mib, time.Minute), first)
	if err := download(); err != nil {
		return err
	}

	fmt.Fprintln(out, "The connection is cut, and the file is replaced.")
	server.Script(first.breaking(3*mib, 0), second)
	return download()
}

// A file is served with ranges and a strong ETag.
type file struct {
	content []byte
	sum     [sha256.Size]byte
}

func newFile(size int) file {
	content := make([]byte, size)
	rand.Read(content)
	return file{content, sha256.Sum256(content)}
}

func (f file) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Etag", fmt.Sprintf(`"%x"`, f.sum))
	http.ServeContent(w, r, "backup.tar", time.Time{}, bytes.NewReader(f.content))
}

// breaking serves so many bytes, stays silent for a while, and drops the connection.
func (f file) breaking(after int, silence time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.ServeHTTP(&limitedWriter{w, after}, r)
		w.(http.Flusher).Flush()
		select {
		case <-time.After(silence):
		case <-r.Context().Done():
		}
		panic(http.ErrAbortHandler)
	})
}

type limitedWriter struct {
	http.ResponseWriter
	left int
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	if w.left == 0 {
		return 0, io.ErrShortWrite
	}
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	w.left -= n
	return n, err
}
