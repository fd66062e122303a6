// Package awsconfig is the one place that finds AWS credentials and regions, and knows the permissions a lake needs.
package awsconfig

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/lakefeed/lakefeed/internal/problem"
)

const (
	dialTimeout     = 10 * time.Second
	stallTimeout    = time.Minute
	idleConnections = 128
	// The SDK only rides out a blip. Longer outages are for the caller, which can report them.
	maxBackoff = 500 * time.Millisecond
)

// Load follows the SDK's usual chain of credentials and regions. Region and endpoint may be empty; section names the
// part of lakefeed's configuration that they come from. It makes no request.
func Load(ctx context.Context, section, region, endpoint string) (aws.Config, error) {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region),
		config.WithHTTPClient(httpClient(stallTimeout)),
		config.WithLogger(logging.Nop{}),
		config.WithRetryer(newRetryer),
		// Renewing early keeps credentials from expiring between signing and arrival.
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 2 * time.Minute }),
	)
	if err != nil {
		return cfg, problem.New("cannot load the AWS configuration: %w", err).
			WithTry("check AWS_PROFILE and the files in ~/.aws")
	}
	if endpoint != "" {
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return cfg, problem.Usage("%s.endpoint is not an http or https URL", section).
				WithTry("the form https://host:port")
		}
	}
	if cfg.Region == "" && endpoint != "" {
		cfg.Region = "us-east-1" // what compatible stores expect in a signature
	}
	if cfg.Region == "" {
		return cfg, problem.Usage("no AWS region is set for the %s", section).
			WithTry("export AWS_REGION=us-east-1, with your region")
	}
	cfg.Credentials = &explainedCredentials{chain: cfg.Credentials}
	return cfg, nil
}

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.Backoff = retry.NewExponentialJitterBackoff(maxBackoff)
		o.RateLimiter = ratelimit.None
	})
}

// explainedCredentials tells credentials that were never there from a renewal that failed, which may pass.
type explainedCredentials struct {
	chain aws.CredentialsProvider
	found atomic.Bool
}

func (c *explainedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := c.chain.Retrieve(ctx)
	if err == nil {
		c.found.Store(true)
	} else if !c.found.Load() && ctx.Err() == nil {
		err = problem.New("found no AWS credentials: %w", err).
			WithTry("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, run aws sso login, or attach an IAM role")
	}
	return credentials, err
}

// Code is the service's name for a failure, or "" if no service answered.
func Code(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// Status is the HTTP status of a failure, or 0.
func Status(err error) int {
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// Explain strips the SDK's wrapping from an error, and makes a problem of it if the credentials are at fault.
func Explain(err error) error {
	if known, ok := errors.AsType[*problem.Error](err); ok {
		return known
	}
	switch Code(err) {
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken",
		"UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException":
		return problem.New("the AWS credentials were refused (%s)", Code(err)).
			WithTry("check or renew them; aws sts get-caller-identity shows which are in use")
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer
	}
	if transport, ok := errors.AsType[*url.Error](err); ok {
		return transport.Err
	}
	return err
}

func httpClient(stall time.Duration) *awshttp.BuildableClient {
	dialer := net.Dialer{Timeout: dialTimeout}
	return awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
		// S3 closes idle connections after about 20 seconds.
		t.IdleConnTimeout = 15 * time.Second
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			// Otherwise the kernel would go on sending a request that has been given up, and deliver it after an outage.
			if err := conn.(*net.TCPConn).SetLinger(0); err != nil {
				return nil, errors.Join(err, conn.Close())
			}
			return &watchedConn{Conn: conn, stall: stall}, nil
		}
	})
}

// watchedConn fails once no byte has moved in either direction for a while, however long a transfer takes.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
