package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// connectionOptions takes the settings of a login out of the job's, if it has them.
func connectionOptions(job job) ([]kgo.Opt, error) {
	take := func(name string) string {
		defer delete(job.settings, name)
		return job.settings[name]
	}
	options := []kgo.Opt{kgo.SeedBrokers(job.brokers...)}
	if take("security.protocol") == "" {
		return options, nil
	}
	authority, err := os.ReadFile(take("ssl.ca.location"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	user, password := take("sasl.username"), take("sasl.password")
	mechanism := map[string]sasl.Mechanism{
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
	}[take("sasl.mechanism")]
	return append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(mechanism)), nil
}
