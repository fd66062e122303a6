package awsconfig

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

func TestRegion(t *testing.T) {
	fakeaws.Env(t)
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_DEFAULT_REGION", "")
	_, err := Load(t.Context(), "storage", "", "")
	assert.True(t, problem.IsUsage(err), err)
	cfg, err := Load(t.Context(), "storage", "", "http://127.0.0.1:9000")
	require.NoError(t, err)
	assert.Equal(t, "us-east-1", cfg.Region)
}

func TestOnlyCredentialsThatNeverWorkedAreAProblem(t *testing.T) {
	failure := errors.New("no provider")
	credentials := &explainedCredentials{chain: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{}, failure
	})}
	_, err := credentials.Retrieve(t.Context())
	assert.ErrorContains(t, Explain(err), "Try: set AWS_ACCESS_KEY_ID")

	failure = nil
	_, err = credentials.Retrieve(t.Context())
	require.NoError(t, err)

	failure = errors.New("STS is down")
	_, err = credentials.Retrieve(t.Context())
	require.Error(t, err)
	assert.False(t, problem.Is(err))
}

func TestStalledDownloadFails(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	response, err := httpClient(200 * time.Millisecond).Do(request)
	if err == nil {
		_, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestRDSPassword(t *testing.T) {
	fakeaws.Env(t)
	sign, err := RDSPassword(t.Context(), "eu-west-1")
	require.NoError(t, err)
	password, err := sign(t.Context(), "db.example.com:5432", "cdc")
	require.NoError(t, err)
	assert.Regexp(t, `^db.example.com:5432/?\?Action=connect&DBUser=cdc&.*eu-west-1%2Frds-db.*X-Amz-Signature=`, password)
}

func grants(t *testing.T, policy string) map[string][]string {
	var parsed struct{ Statement []statement }
	require.NoError(t, json.Unmarshal([]byte(policy), &parsed))
	resources := map[string][]string{}
	for _, s := range parsed.Statement {
		for _, action := range s.Action {
			resources[action] = s.Resource
		}
	}
	return resources
}

func TestPolicies(t *testing.T) {
	all := Resources{Bucket: "lake", Prefix: "cdc/a*", Region: "cn-north-1", GlueDatabase: "App", KMSKeyID: "1234", RDSUser: "cdc"}
	writer := grants(t, WriterPolicy(all))
	assert.Equal(t, []string{"arn:aws-cn:s3:::lake/cdc/a${*}/*"}, writer["s3:DeleteObject"])
	assert.Equal(t, []string{"arn:aws-cn:kms:cn-north-1:*:key/1234"}, writer["kms:GenerateDataKey"])
	assert.Equal(t, []string{"arn:aws-cn:rds-db:cn-north-1:*:dbuser:*/cdc"}, writer["rds-db:connect"])
	assert.Contains(t, writer["glue:UpdateTable"], "arn:aws-cn:glue:cn-north-1:*:table/app/*")

	analyst := grants(t, AnalystPolicy(all))
	assert.Contains(t, analyst, "s3:GetObject")
	for action := range analyst {
		assert.Regexp(t, `:(Get|List|Decrypt)`, action)
	}

	bucketOnly := grants(t, WriterPolicy(Resources{Bucket: "lake"}))
	assert.Len(t, bucketOnly, 4)
	assert.Equal(t, []string{"arn:aws:s3:::lake/*"}, bucketOnly["s3:GetObject"])
	assert.Contains(t, WriterPolicy(Resources{KMSKeyID: "alias/lake"}), `"kms:ResourceAliases": "alias/lake"`)
}
