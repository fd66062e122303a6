package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// endpoint is a parsed URL.
type endpoint struct {
	address, user, password, database string
	tls                               *tls.Config
	// plainFallback allows a server that has no TLS.
	plainFallback bool
}

const urlForm = "mysql://USER:PASSWORD@HOST:3306/DATABASE, with any of @ : / ? # % in the password percent-encoded"

// parseURL never repeats a part of the URL in an error, since a stray character moves the password into any of them.
func parseURL(text string, needsTLS bool) (endpoint, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "mysql" && u.Scheme != "mariadb" || u.Hostname() == "" || u.User.Username() == "" ||
		u.Fragment != "" || strings.Contains(u.EscapedPath(), "@") {
		return endpoint{}, problem.Usage("the MySQL URL is not valid").WithTry("%s", urlForm)
	}
	e := endpoint{
		address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")),
		user:    u.User.Username(), database: strings.TrimPrefix(u.Path, "/"),
	}
	e.password, _ = u.User.Password()
	parameters, err := url.ParseQuery(u.RawQuery)
	known := err == nil
	for name := range parameters {
		known = known && slices.Contains([]string{"ssl-mode", "tls", "ssl-ca", "ssl-cert", "ssl-key"}, name)
	}
	if !known {
		return endpoint{}, problem.Usage("the MySQL URL has an unknown parameter").WithTry("only ssl-mode, ssl-ca, ssl-cert and ssl-key")
	}
	return e, e.configureTLS(u.Hostname(), parameters, needsTLS)
}

// driverModes has the values of the tls parameter that Go programs use.
var driverModes = map[string]string{"true": "VERIFY_IDENTITY", "false": "DISABLED", "skip-verify": "REQUIRED"}

func (e *endpoint) configureTLS(host string, parameters url.Values, needsTLS bool) error {
	mode := strings.ToUpper(cmp.Or(parameters.Get("ssl-mode"), driverModes[parameters.Get("tls")], parameters.Get("tls")))
	if mode == "" && parameters.Has("ssl-ca") {
		mode = "VERIFY_CA"
	}
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12, InsecureSkipVerify: mode != "VERIFY_IDENTITY"}
	switch mode {
	case "DISABLED":
		if needsTLS {
			return problem.Usage("IAM authentication needs TLS").WithTry("ssl-mode=VERIFY_IDENTITY in the MySQL URL")
		}
		return nil
	case "", "PREFERRED":
		e.plainFallback = !needsTLS
	case "VERIFY_CA":
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	case "REQUIRED", "VERIFY_IDENTITY":
	default:
		return problem.Usage("the MySQL URL has an unknown ssl-mode").WithTry("DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	}
	if parameters.Has("ssl-ca") {
		certificates, err := os.ReadFile(parameters.Get("ssl-ca"))
		if err != nil {
			return problem.Usage("read the MySQL URL's ssl-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
			return problem.Usage("the MySQL URL's ssl-ca holds no certificate").WithTry("a file in PEM format")
		}
	}
	if parameters.Has("ssl-cert") || parameters.Has("ssl-key") {
		certificate, err := tls.LoadX509KeyPair(parameters.Get("ssl-cert"), parameters.Get("ssl-key"))
		if err != nil {
			return problem.Usage("read the MySQL URL's ssl-cert and ssl-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	e.tls = config
	return nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
