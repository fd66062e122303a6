package objstore

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lakefeed/lakefeed/internal/awsconfig"
	"github.com/lakefeed/lakefeed/internal/problem"
)

const (
	maxObjectBytes = 5 << 30
	maxDeleteKeys  = 1000
	recentKeys     = 4096
)

// S3Options locates a lake in S3. Only Bucket is required.
type S3Options struct {
	Bucket, Prefix, Region string
	// Endpoint is the URL of an S3-compatible store.
	Endpoint string
	KMSKeyID string
}

// S3 is a Store in Amazon S3 or a compatible service.
type S3 struct {
	client     *s3.Client
	bucket     string
	prefix     string
	compatible bool
	encryption types.ServerSideEncryption
	kmsKeyID   *string
	// seenAt has the time of the last Get or Swap of recent keys that this store has not deleted since.
	seenAt *lru.Cache[string, time.Time]
}

// NewS3 makes no request: a missing bucket or permission shows at the first use.
func NewS3(ctx context.Context, o S3Options) (*S3, error) {
	s := &S3{bucket: o.Bucket, prefix: folderPrefix(o.Prefix)}
	s.seenAt, _ = lru.New[string, time.Time](recentKeys) // the size is valid
	if o.Bucket == "" || strings.ContainsAny(o.Bucket, "/: ") {
		return nil, problem.Usage("%q is not the name of a bucket", o.Bucket).
			WithTry("the name alone in storage.bucket, and the folder in storage.prefix")
	}
	if CheckFolder(s.prefix) != nil {
		return nil, problem.Usage("the prefix %q has an empty, . or .. folder, which query engines cannot read", o.Prefix).
			WithTry("a prefix such as cdc/prod/")
	}
	cfg, err := awsconfig.Load(ctx, "storage", o.Region, o.Endpoint)
	if err != nil {
		return nil, err
	}
	if o.KMSKeyID != "" {
		s.encryption, s.kmsKeyID = types.ServerSideEncryptionAwsKms, &o.KMSKeyID
	}
	s.client = s3.NewFromConfig(cfg, func(options *s3.Options) {
		if o.Endpoint != "" {
			options.BaseEndpoint = &o.Endpoint
		}
		// The environment can name an endpoint too.
		s.compatible = options.BaseEndpoint != nil
		options.UsePathStyle = s.compatible
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		options.Retryer = retry.AddWithErrorCodes(options.Retryer, "ConditionalRequestConflict")
	})
	return s, nil
}

func folderPrefix(prefix string) string {
	return strings.TrimPrefix(strings.Trim(prefix, "/")+"/", "/")
}

// S3URL is the URL of a lake's root, as URL("") gives it.
func S3URL(bucket, prefix string) string { return "s3://" + bucket + "/" + folderPrefix(prefix) }

// URL implements Store.
func (s *S3) URL(key string) string { return S3URL(s.bucket, s.prefix) + key }

// Draft implements Store.
func (s *S3) Draft(dir string) (*os.File, error) { return os.CreateTemp(dir, "draft-") }

// Sync implements Store. S3 answers a write only once it is durable.
func (s *S3) Sync(context.Context) error { return nil }

func (s *S3) name(key string) *string { return aws.String(s.prefix + key) }

// Get implements Store.
func (s *S3) Get(ctx context.Context, key string) ([]byte, Version, error) {
	if err := CheckKeys(key); err != nil {
		return nil, Absent, err
	}
	began := time.Now()
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.name(key)})
	if err != nil {
		return nil, Absent, s.explain(reading, key, err)
	}
	defer discard(out.Body)
	data := bytes.NewBuffer(make([]byte, 0, max(aws.ToInt64(out.ContentLength), 0)+bytes.MinRead))
	if _, err := data.ReadFrom(out.Body); err != nil {
		return nil, Absent, s.brokenDownload(ctx, key, err)
	}
	s.seenAt.Add(key, began)
	return data.Bytes(), Version(aws.ToString(out.ETag)), nil
}

// ReadAt implements Store.
func (s *S3) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	if err := CheckKeys(key); err != nil || len(p) == 0 {
		return err
	}
	size := int64(len(p))
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &s.bucket, Key: s.name(key), Range: aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+size-1)),
	})
	if err != nil {
		return s.explain(reading, key, err)
	}
	defer discard(out.Body)
	if out.ContentRange == nil && offset > 0 {
		return problem.New("%s ignores the Range header", s.URL("")).WithTry("a store that supports ranged reads")
	}
	if out.ContentLength != nil && *out.ContentLength < size {
		return fmt.Errorf("cannot read %s: %w", s.URL(key), io.ErrUnexpectedEOF)
	}
	if _, err := io.ReadFull(out.Body, p); err != nil {
		return s.brokenDownload(ctx, key, err)
	}
	return nil
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, key string, body io.ReadSeeker) (string, error) {
	if err := CheckKeys(key); err != nil {
		return "", err
	}
	etag, err := s.upload(ctx, key, &s3.PutObjectInput{Body: body})
	return tagOfETag(etag), s.explain(writing, key, err)
}

// tagOfETag drops the quotes, which some stores leave out of listings.
func tagOfETag(etag string) string { return strings.Trim(etag, `"`) }

// upload has the store check a CRC that is signed with the headers, which is far cheaper than signing the body.
func (s *S3) upload(ctx context.Context, key string, in *s3.PutObjectInput) (etag string, err error) {
	size, checksum, err := measure(in.Body.(io.ReadSeeker))
	if err != nil {
		return "", err
	}
	if size > maxObjectBytes {
		return "", problem.New("%s has %d bytes, and S3 takes 5 GiB in one request", s.URL(key), size)
	}
	in.Bucket, in.Key, in.ContentLength, in.ChecksumCRC32 = &s.bucket, s.name(key), &size, &checksum
	in.ServerSideEncryption, in.SSEKMSKeyId = s.encryption, s.kmsKeyID
	out, err := s.client.PutObject(ctx, in, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	if err != nil {
		return "", err
	}
	return aws.ToString(out.ETag), nil
}

// measure leaves body at its start.
func measure(body io.ReadSeeker) (size int64, checksum string, err error) {
	if _, err := body.Seek(0, io.SeekStart); err != nil {
		return 0, "", err
	}
	crc := crc32.NewIEEE()
	if size, err = io.Copy(crc, body); err != nil {
		return 0, "", err
	}
	_, err = body.Seek(0, io.SeekStart)
	return size, base64.StdEncoding.EncodeToString(crc.Sum(nil)), err
}

// Swap implements Store.
func (s *S3) Swap(ctx context.Context, key string, data []byte, expected Version) (Version, error) {
	if err := CheckKeys(key); err != nil {
		return Absent, err
	}
	began := time.Now()
	etag, err := s.uploadIf(ctx, key, data, expected)
	if err == nil {
		s.seenAt.Add(key, began)
	}
	if status := awsconfig.Status(err); status != http.StatusPreconditionFailed && status != http.StatusNotFound {
		return Version(etag), s.explain(writing, key, err)
	}
	// The retry of a write that did land is refused too.
	stored, version, err := s.Get(ctx, key)
	if errors.Is(err, ErrNotFound) || err == nil && !bytes.Equal(stored, data) {
		return Absent, fmt.Errorf("cannot write %s: %w", s.URL(key), ErrConflict)
	}
	return version, err
}

func (s *S3) uploadIf(ctx context.Context, key string, data []byte, expected Version) (etag string, err error) {
	if expected == Absent {
		return s.upload(ctx, key, &s3.PutObjectInput{Body: bytes.NewReader(data), IfNoneMatch: aws.String("*")})
	}
	// Whoever deletes a lake first waits for its lease, so a key that its holder saw moments ago is still there.
	const moments = 10 * time.Second
	if at, ok := s.seenAt.Get(key); s.compatible && (!ok || time.Since(at) > moments) {
		// MinIO lets If-Match pass on a missing key, so a paused writer could bring a purged lake back.
		if _, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: s.name(key)}); awsconfig.Status(err) == http.StatusNotFound {
			return "", err
		}
	}
	return s.upload(ctx, key, &s3.PutObjectInput{Body: bytes.NewReader(data), IfMatch: aws.String(string(expected))})
}

// Copy implements Store. Under KMS encryption the copy has another Tag than the original.
func (s *S3) Copy(ctx context.Context, from, to string) error {
	if err := CheckKeys(from, to); err != nil {
		return err
	}
	// Stores differ on whether a plus sign is a space, so neither is sent as one.
	source := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(s.bucket + "/" + s.prefix + from))
	_, err := s.client.CopyObject(ctx, &s3.CopyObjectInput{
		Bucket: &s.bucket, Key: s.name(to), CopySource: &source,
		ServerSideEncryption: s.encryption, SSEKMSKeyId: s.kmsKeyID,
	})
	return s.explain(copying, from, err)
}

// List implements Store. It leaves out the empty objects that consoles make to stand for folders.
func (s *S3) List(ctx context.Context, folder string) ([]Object, error) {
	if err := CheckFolder(folder); err != nil {
		return nil, err
	}
	var objects []Object
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: s.name(folder)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, s.explain(listing, folder, err)
		}
		for _, entry := range page.Contents {
			if name := aws.ToString(entry.Key); !strings.HasSuffix(name, "/") {
				objects = append(objects, Object{
					Key: strings.TrimPrefix(name, s.prefix), Size: aws.ToInt64(entry.Size),
					Modified: aws.ToTime(entry.LastModified), Tag: tagOfETag(aws.ToString(entry.ETag)),
				})
			}
		}
	}
	sortByKey(objects)
	return objects, nil
}

// Delete implements Store.
func (s *S3) Delete(ctx context.Context, keys ...string) error {
	if err := CheckKeys(keys...); err != nil {
		return err
	}
	for _, key := range keys {
		s.seenAt.Remove(key)
	}
	for batch := range slices.Chunk(keys, maxDeleteKeys) {
		if err := s.deleteBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *S3) deleteBatch(ctx context.Context, keys []string) error {
	request := &types.Delete{Quiet: aws.Bool(true)}
	for _, key := range keys {
		request.Objects = append(request.Objects, types.ObjectIdentifier{Key: s.name(key)})
	}
	out, err := s.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: request}, s3.WithAPIOptions(useContentMD5))
	if err != nil {
		return s.explain(deleting, keys[0], err)
	}
	for _, failure := range out.Errors {
		if code := aws.ToString(failure.Code); code != "NoSuchKey" {
			cause := &smithy.GenericAPIError{Code: code, Message: aws.ToString(failure.Message)}
			return s.explain(deleting, strings.TrimPrefix(aws.ToString(failure.Key), s.prefix), cause)
		}
	}
	return nil
}

// useContentMD5 replaces the SDK's checksum of a DeleteObjects request by the one that every store accepts.
func useContentMD5(stack *middleware.Stack) error {
	_, setupErr := stack.Initialize.Remove("AWSChecksum:SetupInputContext")
	_, computeErr := stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum")
	return errors.Join(setupErr, computeErr, smithyhttp.AddContentChecksumMiddleware(stack))
}
