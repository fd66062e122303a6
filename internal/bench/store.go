package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/lakefeed/lakefeed/internal/testserver"
	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

const (
	bucket  = "lake"
	latency = 30 * time.Millisecond
)

// place is where a lake is kept. The zero place is a local folder.
type place struct {
	// endpoint is for lakefeed, and direct for checking what it wrote.
	endpoint, direct string
	err              error
}

var local place

// minio is one store behind two proxies that differ only in their delay.
type minio struct{ near, far place }

// s3 starts a MinIO for the trial alone, so that its background scans cost later trials nothing.
func (t *trial) s3() *minio {
	if t.minio != nil {
		return t.minio
	}
	server, err := testserver.StartMinIO(bucket)
	if err != nil {
		return &minio{place{err: err}, place{err: err}}
	}
	t.cleanups = append(t.cleanups, server.Close)
	behind := func(delay time.Duration) place {
		forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Addr()})
		forward.Transport = &http.Transport{MaxIdleConnsPerHost: 1000, DisableCompression: true}
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(delay)
			forward.ServeHTTP(w, r)
		}))
		t.cleanups = append(t.cleanups, proxy.Close)
		return place{endpoint: proxy.URL, direct: server.URL()}
	}
	t.minio = &minio{near: behind(0), far: behind(latency)}
	return t.minio
}

// withGlue registers a lake in a stand-in for Glue, in the database named glueDatabase.
func (l *lake) withGlue() *fakeaws.Glue {
	glue, err := fakeaws.NewGlue()
	if err != nil {
		l.fail(err)
		return nil
	}
	l.trial.cleanups = append(l.trial.cleanups, glue.Close)
	l.config += "catalog: {type: glue, database: " + glueDatabase + ", endpoint: '" + glue.URL + "'}\n"
	return glue
}

const glueDatabase = "bench"
