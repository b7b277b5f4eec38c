package httptestutil

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"sync"
	"time"
)

// serverName is in a reserved domain, so it can never resolve to a real host.
const serverName = "server.test"

// certificate is valid on the real clock and on a bubble's, which starts in 2000.
var certificate = sync.OnceValue(func() tls.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		panic(fmt.Errorf("httptestutil: generate a key: %w", err))
	}
	template := &x509.Certificate{
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC),
		DNSNames:    []string{serverName},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		panic(fmt.Errorf("httptestutil: create a certificate: %w", err))
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		panic(fmt.Errorf("httptestutil: parse the certificate: %w", err))
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
})

func serverTLS() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{certificate()}}
}

// trustServer returns a copy of config, which may be nil, that verifies the
// server's certificate whatever host a URL names.
func trustServer(config *tls.Config) *tls.Config {
	config = config.Clone()
	if config == nil {
		config = &tls.Config{}
	}
	config.ServerName = serverName
	config.RootCAs = x509.NewCertPool()
	config.RootCAs.AddCert(certificate().Leaf)
	return config
}
