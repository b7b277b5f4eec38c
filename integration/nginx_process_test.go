package integration_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/integration/internal/program"
)

// An nginx is a real nginx that keeps all its files in a folder of its own.
type nginx struct {
	t         *testing.T
	config    httptestutil.Config // http1 or http2
	dir       string
	address   string
	upstreams string
	roots     *x509.CertPool
	process   *os.Process
}

const nginxConf = `
daemon off;
%[1]s
pid nginx.pid;
error_log error.log warn;
events {}
http {
	log_format short '$request_method $uri $status $http_range';
	access_log access.log short;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	scgi_temp_path temp;
	uwsgi_temp_path temp;
	limit_req_zone $server_port zone=paced:1m rate=1r/s;
	%[4]s
	server {
		listen %[2]s;
		ssl_certificate cert.pem;
		ssl_certificate_key key.pem;
		root www;
		%[3]s
	}
}
`

// startNginx serves the given directives, in which DIR stands for nginx's folder.
func startNginx(t *testing.T, config httptestutil.Config, directives string, upstreams ...string) *nginx {
	t.Helper()
	binary := program.Find(t, "nginx", "/usr/sbin/nginx")
	dir, err := os.MkdirTemp("", "nginx") // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	n := &nginx{t: t, config: config, dir: dir, upstreams: strings.Join(upstreams, "\n")}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("nginx's errors:\n%s", n.read("error.log"))
		}
		require.NoError(t, os.RemoveAll(dir))
	})
	require.NoError(t, os.Mkdir(n.path("www"), 0o700))
	n.writeCertificate()

	// Another process may take the port before nginx does.
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		n.address = listener.Addr().String()
		require.NoError(t, listener.Close())
		n.configure(directives)
		if n.launch(binary) {
			return n
		}
	}
	t.Fatal("nginx did not start")
	return nil
}

func (n *nginx) launch(binary string) (started bool) {
	cmd := exec.Command(binary, "-p", n.dir, "-c", n.path("nginx.conf"), "-e", n.path("error.log"))
	require.NoError(n.t, cmd.Start())
	exited := make(chan struct{}, 1)
	go func() {
		_ = cmd.Wait() // error.log says why
		exited <- struct{}{}
	}()
	n.process = cmd.Process
	n.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have exited already
		<-exited
	})
	// The pid file is written once the port is bound.
	eventually(n.t, "nginx starts or exits", func() bool { return len(exited) > 0 || n.read("nginx.pid") != "" })
	return len(exited) == 0
}

func (n *nginx) configure(directives string) {
	var account string
	if os.Geteuid() == 0 { // the workers would become nobody, who cannot read the folder
		current, err := user.Current()
		require.NoError(n.t, err)
		group, err := user.LookupGroupId(current.Gid)
		require.NoError(n.t, err)
		account = fmt.Sprintf("user %s %s;", current.Username, group.Name)
	}
	address := n.address
	if n.config.HTTP2 {
		address += " ssl http2"
	}
	n.write("nginx.conf", fmt.Appendf(nil, nginxConf, account, address, strings.ReplaceAll(directives, "DIR", n.dir), n.upstreams))
}

func (n *nginx) reload(directives string) {
	n.configure(directives)
	require.NoError(n.t, n.process.Signal(syscall.SIGHUP))
}

// writeCertificate borrows httptest's certificate, which is valid for 127.0.0.1.
func (n *nginx) writeCertificate() {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(n.t, err)
	n.write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	n.write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	n.roots = x509.NewCertPool()
	n.roots.AddCert(lender.Certificate())
}

func (n *nginx) trusted(o *steady.Options) {
	base := steady.DefaultBase()
	base.TLSClientConfig = &tls.Config{RootCAs: n.roots}
	o.Base = httptestutil.CheckBodies(n.t, base)
}

func (n *nginx) url(path string) string { return n.urlAt(n.address, path) }

func (n *nginx) urlAt(address, path string) string {
	if n.config.TLS {
		return "https://" + address + path
	}
	return "http://" + address + path
}

// publish replaces a file at once. nginx makes its ETag of its size and time.
func (n *nginx) publish(name string, content []byte, modified time.Time) {
	n.write("next", content)
	require.NoError(n.t, os.Chtimes(n.path("next"), modified, modified))
	require.NoError(n.t, os.Rename(n.path("next"), n.path("www/"+name)))
}

// logged waits for a number of requests, which nginx logs after it has answered.
func (n *nginx) logged(requests int) []string {
	n.t.Helper()
	eventually(n.t, "nginx logs the requests", func() bool { return strings.Count(n.read("access.log"), "\n") >= requests })
	return strings.Split(strings.TrimSpace(n.read("access.log")), "\n")
}

func (n *nginx) path(name string) string { return filepath.Join(n.dir, name) }

func (n *nginx) write(name string, content []byte) {
	require.NoError(n.t, os.WriteFile(n.path(name), content, 0o600))
}

func (n *nginx) read(name string) string {
	content, _ := os.ReadFile(n.path(name)) // not there yet is the same as empty
	return string(content)
}

var lastYear = time.Now().AddDate(-1, 0, 0)
