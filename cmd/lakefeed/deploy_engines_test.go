//go:build engines && linux

package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

func deployFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/deploy/" + name)
	require.NoError(t, err)
	return string(text)
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := testserver.Program(program)
	require.NoError(t, err)
	return exec.Command(path, args...)
}

func TestEnginesSystemdAcceptsTheUnit(t *testing.T) {
	installed, err := exec.LookPath("lakefeed")
	require.NoError(t, err)
	unit := strings.Replace(deployFile(t, "lakefeed.service"), "/usr/local/bin/lakefeed", installed, 1)
	complaints := func(unit string) string {
		out, err := command(t, "systemd-analyze", "verify", tempFile(t, "lakefeed.service", unit)).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	assert.NotContains(t, complaints(unit), "lakefeed.service")
	assert.Contains(t, complaints(strings.Replace(unit, "RestartSec", "RestartSecs", 1)), "RestartSecs")
}

// cluster is a Kubernetes API server with no nodes.
type cluster struct {
	url, token string
	client     http.Client
}

func startCluster(t *testing.T) *cluster {
	port := func() int {
		port, err := testserver.FreePort()
		require.NoError(t, err)
		return port
	}
	start := func(program string, args ...string) {
		process, err := testserver.StartProcess(command(t, program, args...), syscall.SIGKILL)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, process.Stop(syscall.SIGKILL)) })
	}
	etcd, peer := fmt.Sprint("http://127.0.0.1:", port()), fmt.Sprint("http://127.0.0.1:", port())
	start("etcd", "--data-dir="+t.TempDir(), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	keyFile := tempFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	apiPort := port()
	c := &cluster{url: fmt.Sprint("https://127.0.0.1:", apiPort), token: rand.Text()}
	c.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} // the server signs its own certificate
	start("kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+t.TempDir(), fmt.Sprint("--secure-port=", apiPort),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer="+c.url,
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--token-auth-file="+tempFile(t, "tokens.csv", c.token+",admin,1,system:masters\n"))

	const namespace = `{"metadata": {"name": "lake", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}}`
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.NoError(t, c.post("/api/v1/namespaces", namespace))
	}, 3*time.Minute, 250*time.Millisecond)
	return c
}

// post counts a warning as an error.
func (c *cluster) post(path, object string) error {
	request, err := http.NewRequest(http.MethodPost, c.url+path, strings.NewReader(object))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/yaml"}}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if warnings := response.Header.Values("Warning"); response.StatusCode != http.StatusCreated || len(warnings) > 0 {
		return fmt.Errorf("%s %s: %s", response.Status, warnings, body)
	}
	return err
}

func (c *cluster) dryRun(object string) error {
	match := regexp.MustCompile(`(?m)^apiVersion: (\S+)\nkind: (\w+)`).FindStringSubmatch(object)
	group := "/apis/" + match[1]
	if match[1] == "v1" {
		group = "/api/v1"
	}
	return c.post(group+"/namespaces/lake/"+strings.ToLower(match[2])+"s?dryRun=All&fieldValidation=Strict", object)
}

func TestEnginesKubernetesAcceptsTheManifests(t *testing.T) {
	c := startCluster(t)
	cronJob := deployFile(t, "cronjob.yaml")
	for _, object := range append(strings.Split(deployFile(t, "deployment.yaml"), "\n---\n"), cronJob) {
		assert.NoError(t, c.dryRun(object))
	}
	assert.ErrorContains(t, c.dryRun(strings.Replace(cronJob, "backoffLimit", "backoff", 1)), "unknown field")
	assert.ErrorContains(t, c.dryRun(strings.Replace(cronJob, "runAsNonRoot: true", "", 1)), "restricted")
}
