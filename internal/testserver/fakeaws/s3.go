package fakeaws

import (
	"net/http"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// S3 keeps one bucket in memory. It honours conditional writes, and checks no signature or CRC.
type S3 struct {
	*Server
	Bucket string
}

// NewS3 starts a server that the caller closes.
func NewS3(bucket string) (*S3, error) {
	backend := seekingBackend{s3mem.New()}
	if err := backend.CreateBucket(bucket); err != nil {
		return nil, err
	}
	fake := gofakes3.New(backend).Server()
	server, err := listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// gofakes3 would keep the checksum as metadata, and send it with ranges and later contents of the key.
		r.Header.Del("X-Amz-Checksum-Crc32")
		fake.ServeHTTP(w, r)
	}), s3Operation)
	if err != nil {
		return nil, err
	}
	return &S3{Server: server, Bucket: bucket}, nil
}

// StartS3 starts a server that lasts as long as the test.
func StartS3(tb testing.TB, bucket string) *S3 {
	tb.Helper()
	s3, err := NewS3(bucket)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s3.Close)
	return s3
}

func s3Operation(r *http.Request) string {
	_, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case r.URL.Query().Has("delete"):
		return "DeleteObjects"
	case r.Header.Get("X-Amz-Copy-Source") != "":
		return "CopyObject"
	case key == "" && r.Method == http.MethodGet:
		return "ListObjectsV2"
	}
	verb := r.Method[:1] + strings.ToLower(r.Method[1:])
	if key == "" {
		return verb + "Bucket"
	}
	return verb + "Object"
}

// seekingBackend lists a folder without walking the whole bucket, which would dominate runs with many tables.
type seekingBackend struct{ *s3mem.Backend }

func (b seekingBackend) ListBucket(bucket string, prefix *gofakes3.Prefix, page gofakes3.ListBucketPage) (*gofakes3.ObjectList, error) {
	if prefix == nil || prefix.Delimiter != "" || !strings.HasSuffix(prefix.Prefix, "/") {
		return b.Backend.ListBucket(bucket, prefix, page)
	}
	page.Marker = max(page.Marker, prefix.Prefix)
	list, err := b.Backend.ListBucket(bucket, nil, page)
	if err != nil {
		return nil, err
	}
	for i, entry := range list.Contents {
		if !strings.HasPrefix(entry.Key, prefix.Prefix) {
			list.Contents, list.IsTruncated, list.NextMarker = list.Contents[:i], false, ""
			break
		}
	}
	return list, nil
}
