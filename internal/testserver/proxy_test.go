package testserver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProxyForwardsUnlessDown(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	t.Cleanup(server.Close)
	proxy, err := StartProxy(server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	get := func() error {
		response, err := http.Get("http://" + proxy.Addr())
		if err != nil {
			return err
		}
		return response.Body.Close()
	}

	require.NoError(t, get())
	require.Greater(t, proxy.Sent(), int64(len("hello")))
	proxy.SetDown(true)
	require.Error(t, get())
	proxy.SetDown(false)
	require.NoError(t, get())
}
