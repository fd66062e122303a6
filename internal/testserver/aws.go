package testserver

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

// MinIO and moto take the same dummy credentials as the in-process stand-ins.
var (
	accessKey = fakeaws.Variables()["AWS_ACCESS_KEY_ID"]
	secretKey = fakeaws.Variables()["AWS_SECRET_ACCESS_KEY"]
)

var minioTool = tool{name: "minio-2025", program: "minio", conda: []string{"minio-server=2025.01.20.14.49.07"}}

// environ is this process's environment with dummy AWS credentials in place of the user's.
func environ() []string {
	variables := os.Environ()
	for name, value := range fakeaws.Variables() {
		variables = append(variables, name+"="+value)
	}
	// Python's SDK takes an empty profile for a name.
	return slices.DeleteFunc(variables, func(v string) bool { return strings.HasPrefix(v, "AWS_PROFILE=") })
}

// httpServer is a server that is reached over HTTP.
type httpServer struct{ server }

// URL is the server's endpoint.
func (s *httpServer) URL() string { return "http://" + s.Addr() }

// Close ends the server and removes its files.
func (s *httpServer) Close() { s.destroy(syscall.SIGKILL) }

func newHTTPServer(name string, t tool) (httpServer, error) {
	bin, err := t.ensure()
	if err != nil {
		return httpServer{}, err
	}
	s, err := newServer(name, bin)
	return httpServer{s}, err
}

func (s *httpServer) answers(path string) func() error {
	return func() error {
		response, err := http.Get(s.URL() + path)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", path, response.Status)
		}
		return nil
	}
}

// MinIO is a throwaway S3-compatible store.
type MinIO struct{ httpServer }

// StartMinIO starts a store with one bucket.
func StartMinIO(bucket string) (*MinIO, error) {
	s, err := newHTTPServer("minio", minioTool)
	if err != nil {
		return nil, err
	}
	m := &MinIO{s}
	if err = m.Start(); err == nil {
		err = m.createBucket(bucket)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *MinIO) createBucket(bucket string) error {
	client := s3.New(s3.Options{
		Region: fakeaws.Region, BaseEndpoint: new(m.URL()), UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	_, err := client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &bucket})
	return err
}

// Start starts a stopped store.
func (m *MinIO) Start() error {
	cmd := exec.Command(m.Bin("minio"), "server", "--quiet", "--address", m.Addr(), filepath.Join(m.Dir, "data"))
	cmd.Env = append(environ(), "HOME="+m.Dir, "MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off")
	return m.launch(cmd, syscall.SIGKILL, m.answers("/minio/health/cluster"))
}

// Moto is a throwaway Glue catalog.
type Moto struct{ httpServer }

// StartMoto starts an empty catalog.
func StartMoto() (*Moto, error) {
	s, err := newHTTPServer("moto", pythonTool)
	if err != nil {
		return nil, err
	}
	m := &Moto{s}
	cmd := exec.Command(m.Bin("moto_server"), "-H", "127.0.0.1", "-p", strconv.Itoa(m.Port))
	cmd.Env = environ()
	if err := m.launch(cmd, syscall.SIGKILL, m.answers("/moto-api/data.json")); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}
