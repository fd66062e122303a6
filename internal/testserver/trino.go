package testserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

var trinoTool = tool{name: "trino-434", program: "java", conda: []string{"trino-server=434"}}

// Trino is Athena's query engine, with the catalogs "iceberg" and "hive" over one Glue and one S3.
type Trino struct{ httpServer }

// TrinoResult is the answer to a query, with each value as Trino's JSON.
type TrinoResult struct {
	Columns []TrinoColumn
	Data    [][]json.RawMessage
}

// TrinoColumn has a type as Trino prints it, such as "array(varchar)".
type TrinoColumn struct{ Name, Type string }

// StartTrino starts a one-node cluster on the two endpoints.
func StartTrino(s3URL, glueURL string) (*Trino, error) {
	s, err := newHTTPServer("trino", trinoTool)
	if err != nil {
		return nil, err
	}
	t := &Trino{s}
	if err = t.configure(s3URL, glueURL); err == nil {
		err = t.start()
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Trino) home() string { return filepath.Join(t.bin, "..", "opt", "trino-server") }

func (t *Trino) configure(s3URL, glueURL string) error {
	storage := fmt.Sprintf(`
hive.metastore.glue.region=%[1]s
hive.metastore.glue.endpoint-url=%[2]s
hive.metastore.glue.aws-access-key=%[4]s
hive.metastore.glue.aws-secret-key=%[5]s
hive.s3.region=%[1]s
hive.s3.endpoint=%[3]s
hive.s3.aws-access-key=%[4]s
hive.s3.aws-secret-key=%[5]s
hive.s3.path-style-access=true
hive.s3.ssl.enabled=false
`, fakeaws.Region, glueURL, s3URL, accessKey, secretKey)
	files := map[string]string{
		"etc/config.properties":          fmt.Sprintf("coordinator=true\nhttp-server.http.port=%d\ndiscovery.uri=%s\n", t.Port, t.URL()),
		"etc/catalog/iceberg.properties": "connector.name=iceberg\niceberg.catalog.type=glue" + storage,
		"etc/catalog/tpch.properties":    "connector.name=tpch\n",
		"etc/catalog/hive.properties":    "connector.name=hive\nhive.metastore=glue\nhive.timestamp-precision=MICROSECONDS" + storage,
	}
	errs := []error{os.MkdirAll(filepath.Join(t.Dir, "etc", "catalog"), 0o755), os.Mkdir(filepath.Join(t.Dir, "plugin"), 0o755)}
	for name, text := range files {
		errs = append(errs, os.WriteFile(filepath.Join(t.Dir, name), []byte(text), 0o644))
	}
	for _, plugin := range []string{"hive", "iceberg", "tpch"} {
		errs = append(errs, os.Symlink(filepath.Join(t.home(), "plugin", plugin), filepath.Join(t.Dir, "plugin", plugin)))
	}
	return errors.Join(errs...)
}

func (t *Trino) start() error {
	cmd := exec.Command(t.Bin("java"), "-Xmx2G", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(t.home(), "lib", "*"),
		"-Dconfig=etc/config.properties", "-Dplugin.dir=plugin", "-Dnode.environment=test", "-Dnode.id=test",
		"-Dnode.bind-ip=127.0.0.1", "-Dnode.internal-address=127.0.0.1", "-Duser.timezone=UTC",
		"-Djdk.attach.allowAttachSelf=true", "-Dcom.amazonaws.sdk.disableEc2Metadata=true", "io.trino.server.TrinoServer")
	cmd.Env = environ()
	return t.launch(cmd, syscall.SIGKILL, func() error {
		// Trino answers for some seconds before it schedules reads on its own node, which announces all catalogs at once.
		// Only a table with rows shows the difference: information_schema does not.
		_, err := t.Query("SELECT * FROM tpch.tiny.region")
		return err
	})
}

type trinoPage struct {
	TrinoResult
	NextURI string
	Error   *struct{ Message string }
}

// Query runs one statement to its end.
func (t *Trino) Query(sql string) (TrinoResult, error) {
	var result TrinoResult
	page, err := fetchTrinoPage(http.MethodPost, t.URL()+"/v1/statement", sql)
	for ; err == nil; page, err = fetchTrinoPage(http.MethodGet, page.NextURI, "") {
		if page.Error != nil {
			return result, fmt.Errorf("%s: %s", sql, page.Error.Message)
		}
		if page.Columns != nil {
			result.Columns = page.Columns
		}
		result.Data = append(result.Data, page.Data...)
		if page.NextURI == "" {
			return result, nil
		}
	}
	return result, fmt.Errorf("%s: %w", sql, err)
}

func fetchTrinoPage(method, url, body string) (page trinoPage, err error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return page, err
	}
	request.Header.Set("X-Trino-User", "test")
	request.Header.Set("X-Trino-Time-Zone", "UTC")
	// Without this, timestamps come rounded to milliseconds.
	request.Header.Set("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return page, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return page, errors.New(response.Status)
	}
	return page, json.NewDecoder(response.Body).Decode(&page)
}
