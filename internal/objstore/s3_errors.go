package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/lakefeed/lakefeed/internal/awsconfig"
	"github.com/lakefeed/lakefeed/internal/problem"
)

// action is a kind of request, and the permissions that it takes.
type action struct{ verb, permissions string }

var (
	reading  = action{"read", "s3:GetObject and s3:ListBucket"}
	writing  = action{"write", "s3:PutObject and s3:GetObject"}
	copying  = action{"copy", "s3:GetObject and s3:PutObject"}
	listing  = action{"list", "s3:ListBucket"}
	deleting = action{"delete", "s3:DeleteObject"}
)

// explain sorts a failure into the Store's own errors, problems that a person must mend, and outages.
func (s *S3) explain(a action, key string, err error) error {
	if err == nil {
		return nil
	}
	cause, code, status := awsconfig.Explain(err), awsconfig.Code(err), awsconfig.Status(err)
	failure := problem.New("cannot %s %s: %w", a.verb, s.URL(key), cause)
	switch {
	case problem.Is(cause):
		return cause
	case code == "NoSuchBucket":
		return problem.New("the bucket %s does not exist", s.bucket).
			WithTry("aws s3 mb s3://%s, or correct the bucket's name", s.bucket)
	case code == "NoSuchKey":
		return fmt.Errorf("cannot %s %s: %w", a.verb, s.URL(key), ErrNotFound)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("cannot %s %s: %w", a.verb, s.URL(key), io.ErrUnexpectedEOF)
	case status == http.StatusMovedPermanently, code == "AuthorizationHeaderMalformed", code == "IllegalLocationConstraintException":
		return problem.New("the bucket %s is not in the region %s", s.bucket, s.client.Options().Region).
			WithTry("set storage.region or AWS_REGION to %s", bucketRegion(err))
	case code == "RequestTimeTooSkewed":
		return failure.WithTry("set this machine's clock")
	case code == "InvalidObjectState":
		return failure.WithTry("restore the object, and keep lifecycle rules from archiving %s", s.URL(""))
	case strings.HasPrefix(code, "KMS.") && code != "KMS.ThrottlingException" && status < http.StatusInternalServerError:
		return failure.WithTry("an enabled key of the bucket's region in storage.kms_key_id")
	case code == "AccessDenied", status == http.StatusForbidden:
		return failure.WithTry("allow %s, and the use of the bucket's KMS key if it has one; lakefeed preflight --iam prints the policy", a.permissions)
	case code == "InvalidBucketName", status == http.StatusNotImplemented, status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		return failure.WithTry("check storage.bucket, storage.endpoint and storage.kms_key_id; the store must support conditional writes")
	case code == "" && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		// Not wrapped: a cut connection can be an io.ErrUnexpectedEOF, which callers take for a short object.
		return fmt.Errorf("cannot %s %s: no answer from %s: %s", a.verb, s.URL(key), s.server(), cause.Error())
	}
	return failure.Cause
}

func (s *S3) server() string {
	if s.compatible {
		return aws.ToString(s.client.Options().BaseEndpoint)
	}
	return "S3 in " + s.client.Options().Region
}

func bucketRegion(err error) string {
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		if region := response.Response.Header.Get("X-Amz-Bucket-Region"); region != "" {
			return region
		}
	}
	return "the bucket's region"
}

// brokenDownload does not wrap err, so that a cut connection is not taken for a short object.
func (s *S3) brokenDownload(ctx context.Context, key string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("cannot read %s: the download broke off: %s", s.URL(key), err.Error())
}
