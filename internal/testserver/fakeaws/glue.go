package fakeaws

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const gluePageSize = 100

// Glue stands in for the Glue Data Catalog. It enforces the documented limits, and is stricter than Glue in one way:
// it refuses an update that lacks VersionId or SkipArchive.
type Glue struct {
	*Server

	mu        sync.Mutex
	databases map[string]map[string]storedTable
	denied    []string
	readOnly  []string
}

// NewGlue starts a server that the caller closes.
func NewGlue() (_ *Glue, err error) {
	g := &Glue{databases: map[string]map[string]storedTable{}}
	if g.Server, err = listen(http.HandlerFunc(g.handle), glueOperation); err != nil {
		return nil, err
	}
	return g, nil
}

// StartGlue starts a server that lasts as long as the test.
func StartGlue(tb testing.TB) *Glue {
	tb.Helper()
	g, err := NewGlue()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(g.Close)
	return g
}

// Table returns a copy of a table, and whether there is one.
func (g *Glue) Table(database, name string) (Table, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	stored, ok := g.databases[database][name]
	return stored.view(), ok
}

// TableNames lists a database in order.
func (g *Glue) TableNames(database string) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(maps.Keys(g.databases[database]))
}

// Writes counts the requests that create, update or delete something.
func (g *Glue) Writes() (total int) {
	for operation, count := range g.Requests() {
		if !strings.HasPrefix(operation, "Get") {
			total += count
		}
	}
	return total
}

// Deny answers these operations, and only these, as IAM does without the permission.
func (g *Glue) Deny(operations ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.denied = operations
}

// DenyWritesTo refuses to create or update these tables, and only these, as Lake Formation can.
func (g *Glue) DenyWritesTo(tables ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.readOnly = tables
}

func glueOperation(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue.")
}

type glueRequest struct {
	Name, DatabaseName, NextToken string
	VersionID                     string `json:"VersionId"`
	SkipArchive                   bool
	MaxResults                    int
	DatabaseInput                 database
	TableInput                    storedTable
}

type database struct{ Name string }

type glueResponse struct {
	DatabaseList []database    `json:",omitzero"`
	Database     *database     `json:",omitempty"`
	Table        storedTable   `json:",omitempty"`
	TableList    []storedTable `json:",omitzero"`
	NextToken    string        `json:",omitempty"`
	Failure      string        `json:"__type,omitempty"`
	Message      string        `json:",omitempty"`
}

func refuse(code, format string, args ...any) glueResponse {
	return glueResponse{Failure: code + "Exception", Message: fmt.Sprintf(format, args...)}
}

func (g *Glue) handle(w http.ResponseWriter, r *http.Request) {
	var request glueRequest
	var response glueResponse
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		response = refuse("Serialization", "%v", err)
	} else {
		response = g.answer(glueOperation(r), request)
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	if response.Failure != "" {
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(response) // the client may be gone
}

func (g *Glue) answer(operation string, r glueRequest) glueResponse {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.Contains(g.denied, operation) || slices.Contains(g.readOnly, r.TableInput.view().Name) {
		return refuse("AccessDenied", "not authorized to perform: glue:%s", operation)
	}
	switch operation {
	case "CreateDatabase":
		return g.createDatabase(strings.ToLower(r.DatabaseInput.Name))
	case "GetDatabases":
		list := []database{}
		for _, name := range slices.Sorted(maps.Keys(g.databases)) {
			list = append(list, database{Name: name})
		}
		return glueResponse{DatabaseList: list}
	case "GetDatabase":
		r.DatabaseName = r.Name
	}
	r.DatabaseName, r.Name = strings.ToLower(r.DatabaseName), strings.ToLower(r.Name)
	tables := g.databases[r.DatabaseName]
	if tables == nil {
		return refuse("EntityNotFound", "Database %s not found.", r.DatabaseName)
	}
	switch operation {
	case "GetDatabase":
		return glueResponse{Database: &database{Name: r.DatabaseName}}
	case "GetTables":
		return listTables(tables, r)
	case "CreateTable", "UpdateTable":
		return writeTable(tables, r, operation == "UpdateTable")
	case "GetTable", "DeleteTable":
		table := tables[r.Name]
		if table == nil {
			return refuse("EntityNotFound", "Table %s not found.", r.Name)
		}
		if operation == "GetTable" {
			return glueResponse{Table: table}
		}
		delete(tables, r.Name)
		return glueResponse{}
	}
	return refuse("UnknownOperation", "the stand-in has no %s", operation)
}

func (g *Glue) createDatabase(name string) glueResponse {
	if !validName(name) {
		return refuse("InvalidInput", "invalid database name")
	}
	if g.databases[name] != nil {
		return refuse("AlreadyExists", "Database already exists.")
	}
	g.databases[name] = map[string]storedTable{}
	return glueResponse{}
}

func listTables(tables map[string]storedTable, r glueRequest) glueResponse {
	size := r.MaxResults
	if size > gluePageSize {
		return refuse("Validation", "MaxResults is above %d", gluePageSize)
	} else if size == 0 {
		size = gluePageSize
	}
	page, last := glueResponse{TableList: []storedTable{}}, ""
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if len(page.TableList) == size {
			page.NextToken = last
			break
		}
		if name > r.NextToken {
			page.TableList, last = append(page.TableList, tables[name]), name
		}
	}
	return page
}

func writeTable(tables map[string]storedTable, r glueRequest, update bool) glueResponse {
	table := r.TableInput.view()
	if err := table.validate(); err != nil {
		return refuse("Validation", "%v", err)
	}
	name := strings.ToLower(table.Name)
	old, version := tables[name], 0
	switch {
	case !update && old != nil:
		return refuse("AlreadyExists", "Table already exists.")
	case update && old == nil:
		return refuse("EntityNotFound", "Table %s not found.", name)
	case update && (r.VersionID == "" || !r.SkipArchive):
		return refuse("InvalidInput", "the stand-in needs VersionId and SkipArchive")
	case update && r.VersionID != old.view().VersionID:
		return refuse("ConcurrentModification", "Update table failed due to concurrent modifications.")
	case update:
		version, _ = strconv.Atoi(r.VersionID) // equal to one that was written here
		version++
	}
	for field, value := range map[string]string{"Name": name, "DatabaseName": r.DatabaseName, "VersionId": strconv.Itoa(version)} {
		r.TableInput[field], _ = json.Marshal(value) // strings always marshal
	}
	tables[name] = r.TableInput
	return glueResponse{}
}
