package fakeaws

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGlueIsStrict(t *testing.T) {
	g := StartGlue(t)
	const table = `"DatabaseName":"app","TableInput":{"Name":"Orders"}`
	commented := func(comment string) string {
		return `"DatabaseName":"app","TableInput":{"Name":"t","StorageDescriptor":{"Columns":[{"Name":"c","Comment":"` + comment + `"}]}}`
	}
	for _, step := range []struct{ operation, fields, failure string }{
		{"CreateTable", table, "EntityNotFoundException"},
		{"CreateDatabase", `"DatabaseInput":{"Name":"app"}`, ""},
		{"CreateTable", table, ""},
		{"CreateTable", table, "AlreadyExistsException"},
		{"UpdateTable", table + `,"VersionId":"0"`, "InvalidInputException"},
		{"UpdateTable", table + `,"SkipArchive":true`, "InvalidInputException"},
		{"UpdateTable", table + `,"SkipArchive":true,"VersionId":"0"`, ""},
		{"UpdateTable", table + `,"SkipArchive":true,"VersionId":"0"`, "ConcurrentModificationException"},
		{"CreateTable", commented(`two\nlines`), "ValidationException"},
		{"CreateTable", commented(strings.Repeat("x", 256)), "ValidationException"},
		{"GetTables", `"DatabaseName":"app","MaxResults":101`, "ValidationException"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.URL, strings.NewReader("{"+step.fields+"}"))
		require.NoError(t, err)
		request.Header.Set("X-Amz-Target", "AWSGlue."+step.operation)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		var answer glueResponse
		require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
		require.NoError(t, response.Body.Close())
		assert.Equal(t, step.failure, answer.Failure, step)
	}
	assert.Equal(t, []string{"orders"}, g.TableNames("app"))
}
