package classify

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
)

// permanent reports whether the same request is bound to fail in the same way.
func permanent(req *http.Request, err error) bool {
	if is[*tls.CertificateVerificationError](err) || is[tls.RecordHeaderError](err) || errors.Is(err, http.ErrSchemeMismatch) ||
		is[x509.UnknownAuthorityError](err) || is[x509.HostnameError](err) || is[x509.CertificateInvalidError](err) ||
		is[*net.AddrError](err) {
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "remote error" && refusesUs(op.Err)
	}
	// net/http rejects a request with a bare string, so look at the request instead.
	return req != nil && !is[net.Error](err) && invalid(req)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// The TLS alerts with which a server turns down our certificate or protocol
// version. crypto/tls hides an alert's type, but spells it as AlertError does.
var refusingAlerts = []tls.AlertError{42, 43, 44, 45, 46, 48, 70, 116}

func refusesUs(alert error) bool {
	return alert != nil && slices.ContainsFunc(refusingAlerts, func(a tls.AlertError) bool { return a.Error() == alert.Error() })
}

func invalid(req *http.Request) bool {
	u := req.URL
	return u == nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" ||
		strings.ContainsFunc(u.RawQuery, isControl) ||
		req.Method != "" && !isToken(req.Method) ||
		req.Header == nil || invalidHeader(req.Header) ||
		req.Body == nil && req.ContentLength > 0
}

func invalidHeader(header http.Header) bool {
	for name, values := range header {
		if !isToken(name) {
			return true
		}
		for _, value := range values {
			if strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && isControl(r) }) {
				return true
			}
		}
	}
	return false
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}
