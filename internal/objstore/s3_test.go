package objstore_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/storetest"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

func openS3(t *testing.T, options objstore.S3Options) *objstore.S3 {
	t.Helper()
	fakeaws.Env(t)
	store, err := objstore.NewS3(t.Context(), options)
	require.NoError(t, err)
	return store
}

func scriptedS3(t *testing.T, handler http.HandlerFunc) *objstore.S3 {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return openS3(t, objstore.S3Options{Bucket: "lake", Endpoint: server.URL, KMSKeyID: "alias/lake"})
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused</Message></Error>", code)
}

func TestS3Contract(t *testing.T) {
	server, lakes := fakeaws.StartS3(t, "lake"), 20
	storetest.Run(t, func(t *testing.T) objstore.Store {
		lakes-- // each prefix is the start of the earlier ones
		return openS3(t, objstore.S3Options{Bucket: "lake", Prefix: fmt.Sprint("cdc/", strings.Repeat("1", lakes)), Endpoint: server.URL})
	})
}

func TestS3URL(t *testing.T) {
	for prefix, want := range map[string]string{"": "s3://b/", "/": "s3://b/", "a": "s3://b/a/", "/a/c/": "s3://b/a/c/"} {
		assert.Equal(t, want, objstore.S3URL("b", prefix))
	}
}

func TestS3RefusesBadOptions(t *testing.T) {
	fakeaws.Env(t)
	for _, options := range []objstore.S3Options{
		{}, {Bucket: "s3://lake"}, {Bucket: "lake", Prefix: "a//b"}, {Bucket: "lake", Endpoint: "127.0.0.1:9000"},
	} {
		_, err := objstore.NewS3(t.Context(), options)
		assert.True(t, problem.IsUsage(err), "%+v gave %v", options, err)
	}
}

func TestS3MissingBucket(t *testing.T) {
	store := openS3(t, objstore.S3Options{Bucket: "typo", Endpoint: fakeaws.StartS3(t, "lake").URL})
	_, _, getErr := store.Get(t.Context(), "key")
	_, swapErr := store.Swap(t.Context(), "key", nil, `"version"`)
	_, listErr := store.List(t.Context(), "")
	for _, err := range []error{getErr, swapErr, listErr} {
		assert.True(t, problem.Is(err))
		assert.ErrorContains(t, err, "the bucket typo does not exist")
	}
}

func TestS3ProblemsNameTheWayOut(t *testing.T) {
	for _, c := range []struct {
		status    int
		code, try string
	}{
		{403, "AccessDenied", "s3:PutObject"},
		{403, "InvalidAccessKeyId", "get-caller-identity"},
		{301, "PermanentRedirect", "eu-west-1"},
		{400, "AuthorizationHeaderMalformed", "eu-west-1"},
		{400, "KMS.NotFoundException", "kms_key_id"},
		{501, "NotImplemented", "conditional writes"},
	} {
		store := scriptedS3(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, c.status, c.code) })
		checks := objstore.Preflight(t.Context(), store, "")
		require.Len(t, checks, 1)
		assert.Contains(t, checks[0].Try, c.try, c.code)
	}
}

func TestS3OutagesAreNoProblems(t *testing.T) {
	server := fakeaws.StartS3(t, "lake")
	store := openS3(t, objstore.S3Options{Bucket: "lake", Endpoint: server.URL})
	_, err := store.Put(t.Context(), "key", strings.NewReader("x"))
	require.NoError(t, err)

	server.SetDown(true)
	_, _, downErr := store.Get(t.Context(), "key")
	server.SetDown(false)
	require.NoError(t, server.Stop())
	_, _, stoppedErr := store.Get(t.Context(), "key")
	assert.ErrorContains(t, stoppedErr, "no answer from "+server.URL)
	for _, err := range []error{downErr, stoppedErr} {
		require.Error(t, err)
		assert.False(t, problem.Is(err), err)
	}
	require.NoError(t, server.Start())
	assert.Equal(t, []string{"key"}, storetest.Keys(t, store, ""))

	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, _, err = store.Get(expired, "key")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestS3CutDownloadIsNotAShortObject(t *testing.T) {
	store := scriptedS3(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, "cut")
	})
	_, _, getErr := store.Get(t.Context(), "key")
	for _, err := range []error{getErr, store.ReadAt(t.Context(), "key", make([]byte, 10), 0)} {
		assert.ErrorContains(t, err, "broke off")
		assert.NotErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func TestS3UploadIsCheckedEncryptedAndRetriedOnConflict(t *testing.T) {
	var requests atomic.Int32
	store := scriptedS3(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "123456789", string(body))
		assert.Equal(t, "y/Q5Jg==", r.Header.Get("X-Amz-Checksum-Crc32"))
		assert.Contains(t, r.Header.Get("Authorization"), "x-amz-checksum-crc32")
		assert.Equal(t, "UNSIGNED-PAYLOAD", r.Header.Get("X-Amz-Content-Sha256"))
		assert.Equal(t, "alias/lake", r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"))
		if requests.Add(1) == 1 {
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		}
	})
	_, err := store.Swap(t.Context(), "key", []byte("123456789"), objstore.Absent)
	require.NoError(t, err)
	assert.EqualValues(t, 2, requests.Load())
}

func TestS3DeleteReportsErrorsInsideASuccess(t *testing.T) {
	store := scriptedS3(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NotEmpty(t, r.Header.Get("Content-MD5"))
		assert.Empty(t, r.Header.Get("X-Amz-Checksum-Crc32"))
		_, _ = io.WriteString(w, "<DeleteResult><Error><Key>b</Key><Code>AccessDenied</Code></Error></DeleteResult>")
	})
	err := store.Delete(t.Context(), "a", "b")
	assert.ErrorContains(t, err, "cannot delete s3://lake/b")
	assert.ErrorContains(t, err, "s3:DeleteObject")
}

func TestS3WithoutCredentials(t *testing.T) {
	fakeaws.Env(t)
	for _, name := range []string{
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
	} {
		t.Setenv(name, "")
	}
	store, err := objstore.NewS3(t.Context(), objstore.S3Options{Bucket: "lake", Endpoint: fakeaws.StartS3(t, "lake").URL})
	require.NoError(t, err)
	_, _, err = store.Get(t.Context(), "key")
	assert.True(t, problem.Is(err))
	assert.ErrorContains(t, err, "found no AWS credentials")
}
