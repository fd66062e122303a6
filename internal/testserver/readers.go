package testserver

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// Spark 3.5 needs an older Python than pyiceberg does.
var (
	sparkTool  = tool{name: "spark-3.5", program: "python", conda: []string{"python=3.11", "pyspark=3.5.5", "openjdk=17"}}
	pythonTool = tool{name: "python-3.13", program: "python", conda: []string{
		"python=3.13", "moto=5.1.22", "python-duckdb", "pyarrow", "pyiceberg", "boto3",
	}}
)

//go:embed readers.py
var readersScript string

// Readers runs Spark 3.5, DuckDB and pyiceberg. Each method has an engine read
// a table, and returns what it saw as a new Parquet file.
type Readers struct{ spark, others *python }

// StartReaders starts the Python processes. An engine is loaded when it is first used.
func StartReaders() (*Readers, error) {
	spark, sparkErr := startPython(sparkTool)
	others, othersErr := startPython(pythonTool)
	return &Readers{spark, others}, errors.Join(sparkErr, othersErr)
}

// Spark reads the rows of a local folder that match an SQL condition.
func (r *Readers) Spark(folder, where string) ([]byte, error) {
	return r.spark.read(readRequest{Engine: "spark", Table: folder, Where: where})
}

// DuckDB reads the rows of a local folder that match an SQL condition.
func (r *Readers) DuckDB(folder, where string) ([]byte, error) {
	return r.others.read(readRequest{Engine: "duckdb", Table: folder, Where: where})
}

// PyIceberg reads database.table through Glue.
func (r *Readers) PyIceberg(s3URL, glueURL, table string) ([]byte, error) {
	return r.others.read(readRequest{Engine: "pyiceberg", Table: table, S3: s3URL, Glue: glueURL})
}

// Close ends the processes and removes their files.
func (r *Readers) Close() {
	r.spark.server.destroy(syscall.SIGKILL)
	r.others.server.destroy(syscall.SIGKILL)
}

// python is a process that runs readers.py.
type python struct {
	server   server
	mu       sync.Mutex
	requests io.Writer
	answers  *bufio.Reader
	count    int
}

type readRequest struct {
	Engine string `json:"engine"`
	Table  string `json:"table"`
	Where  string `json:"where"`
	S3     string `json:"s3"`
	Glue   string `json:"glue"`
	Out    string `json:"out"`
}

func startPython(t tool) (_ *python, err error) {
	bin, err := t.ensure()
	if err != nil {
		return nil, err
	}
	r := new(python)
	if r.server, err = newServer("readers", bin); err != nil {
		return nil, err
	}
	cmd := exec.Command(r.server.Bin("python"), "-c", readersScript)
	cmd.Dir = r.server.Dir
	cmd.Env = append(environ(), "PATH="+bin+":"+os.Getenv("PATH"), "JAVA_HOME="+filepath.Join(bin, "..", "lib", "jvm"),
		"SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_DIRS="+r.server.Dir, "TZ=UTC")
	if r.requests, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	r.answers = bufio.NewReader(answers)
	r.server.process, err = StartProcess(cmd, syscall.SIGKILL)
	return r, err
}

func (r *python) read(request readRequest) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
	request.Out = filepath.Join(r.server.Dir, fmt.Sprintf("%d.parquet", r.count))
	if err := json.NewEncoder(r.requests).Encode(request); err != nil {
		return nil, err
	}
	line, err := r.answers.ReadBytes('\n')
	if err != nil {
		return nil, fmt.Errorf("%s ended: %w", request.Engine, err)
	}
	var failure string
	if err := json.Unmarshal(line, &failure); err != nil {
		return nil, err
	}
	if failure != "" {
		return nil, fmt.Errorf("%s cannot read %s:\n%s", request.Engine, request.Table, failure)
	}
	return os.ReadFile(request.Out)
}
