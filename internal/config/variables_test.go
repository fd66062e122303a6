package config

import (
	"math/rand/v2"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sourceOf(t *testing.T, template string) string {
	t.Helper()
	return parse(t, "source: {postgres: {url: '"+template+"'}}", SourceSection).Source.URL
}

func TestAVariableNeverBecomesYAML(t *testing.T) {
	const content = "a.*\"]\nstorage: {path: x} # ${OTHER} $HOME"
	t.Setenv("V", content)
	c := parse(t, least+"tables:\n  hash_key: ${V}|$${V}|$V # ${LAKEFEED_UNSET}", AllSections)
	assert.Equal(t, content+"|${V}|$V", c.Tables.HashKey)
	assert.Equal(t, "/lake", c.Storage.Path)
}

func TestAnyPasswordSurvivesInAURL(t *testing.T) {
	alphabet := []rune("xyzXYZ !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~\né€")
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		password := make([]rune, 1+random.IntN(12))
		for i := range password {
			password[i] = alphabet[random.IntN(len(alphabet))]
		}
		t.Setenv("P", string(password))
		parsed, err := url.Parse(sourceOf(t, "postgresql://cdc:${P}@db:5432/app?sslpassword=${P}&x=1"))
		require.NoError(t, err)
		got, _ := parsed.User.Password()
		require.Equal(t, []string{"cdc", string(password), "db:5432", "/app", string(password), "1"},
			[]string{parsed.User.Username(), got, parsed.Host, parsed.Path, parsed.Query().Get("sslpassword"), parsed.Query().Get("x")})
	}
}

func TestOnlyCredentialsAreEncoded(t *testing.T) {
	for _, c := range []struct{ template, content, want string }{
		{"${V}", "postgres://u:p%2F@h/d?a=b\n", "postgres://u:p%2F@h/d?a=b"},
		{"postgres://u:${V}@h/d", "p%40ss", "postgres://u:p%40ss@h/d"},
		{"postgres://u:${V}@h/d", "p%40s/s", "postgres://u:p%2540s%2Fs@h/d"},
		{"postgres://${V}@h/d", "u:p/w", "postgres://u:p%2Fw@h/d"},
		{"postgres://${V}", "u:p@h/d", "postgres://u:p@h/d"},
		{"postgres://u@${V}/d", "[::1]:5432", "postgres://u@[::1]:5432/d"},
		{"postgres://${V}/d?user=a@b", "[::1]", "postgres://[::1]/d?user=a@b"},
		{"postgres://h/d?${V}", "a=b&c=/d", "postgres://h/d?a=b&c=/d"},
	} {
		t.Setenv("V", c.content)
		assert.Equal(t, c.want, sourceOf(t, c.template))
	}
}
