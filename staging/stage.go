// Package staging keeps the state of tables as Parquet files, and knows no database and no cloud.
//
// A table is parts, an overlay and position deletes. Parts are sorted by key and have disjoint key ranges; overlay
// files are sorted and may overlap anything. A row is live unless a position delete names it, and a key has at most
// one live row, except in a table without a key, where equal rows count.
//
// Everything is built from two steps. Resolving a batch of changes gives the positions that it deletes and the rows
// that it adds. Building merges added rows into parts: with no parts that is a snapshot or an overlay file, and
// otherwise a fold. Where parts and row groups begin depends only on the rows, so equal tables get equal files.
//
// A Table is immutable. An operation uploads files under new names and returns another Table; after an error it has
// left only unlisted files behind.
package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/parquet-go/parquet-go/compress"
	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
	"github.com/lakefeed/lakefeed/staging/filecache"
	"github.com/lakefeed/lakefeed/staging/spill"
)

var (
	// ErrReload means that the changes cannot be applied exactly, so the table has to be read again.
	ErrReload = errors.New("its changes cannot be applied to the lake's rows")
	// ErrDuplicateKey means that two rows have one key.
	ErrDuplicateKey = errors.New("two rows have the same key in the lake's types")
)

// Sizes of parts and row groups, in bytes of rows before encoding. They are averages; four times as much is a cap.
const (
	DefaultPartBytes  = 128 << 20
	DefaultGroupBytes = 16 << 20
	capFactor         = 4
)

const (
	// Work on rows larger than hugeRow runs alone, since it holds several copies of each.
	hugeRow = 8 << 20
	// A worker holds a whole row group of a wide table, in buffers with room to grow.
	memoryPerWorker = 64 << 20
)

// Options configure a Stage. Of them, only Compression, PartBytes and GroupBytes show in the files.
type Options struct {
	Store objstore.Store
	// Lists, if set, takes the writes of file lists in place of Store.
	Lists objstore.Store
	// LoadList, if set, reads file lists in place of Store. The stage does not change them.
	LoadList func(ctx context.Context, key string) (*manifest.FileList, error)
	// Retry, if set, holds a write to one of the store's drafts through an outage, such as a full disk.
	Retry func(ctx context.Context, write func() error) error
	// Dir is an existing folder for spills and cached files.
	Dir string
	// Memory bounds the rows held in memory, and Cache the copies of the store's files. A local store needs none.
	Memory, Cache         int64
	Workers               int
	Compression           string
	PartBytes, GroupBytes int64
}

// Stage does the work on a lake's tables. It is safe for concurrent use.
type Stage struct {
	Options
	codec                   compress.Codec
	cache                   *filecache.Cache
	footers                 *lru.Cache[string, *columnar.File]
	batchMemory, sortMemory *spill.Budget
	// workers and transfers bound the encoding and the files and row groups under way of this stage, apart from its Background.
	workers, transfers *semaphore.Weighted
	hugeRows           *sync.Mutex
}

// New returns a stage.
func New(o Options) (*Stage, error) {
	codec, err := columnar.CodecNamed(o.Compression)
	if err != nil {
		return nil, err
	}
	s := &Stage{
		Options: o, codec: codec, cache: filecache.New(o.Store, o.Dir, o.Cache), hugeRows: new(sync.Mutex),
		batchMemory: spill.NewBudget(o.Memory / 4), sortMemory: spill.NewBudget(o.Memory / 2),
	}
	s.footers, _ = lru.New[string, *columnar.File](max(32, int(o.Memory>>20))) // the size is valid
	return s.Background(), nil
}

// Background returns a stage that shares memory and caches with s, but whose work never makes s wait.
func (s *Stage) Background() *Stage {
	other := *s
	other.workers = semaphore.NewWeighted(int64(s.Workers))
	other.transfers = semaphore.NewWeighted(int64(s.Workers + filecache.ParallelReads))
	return &other
}

// WorkersFor is how many of so many processors a memory budget can keep busy.
func WorkersFor(memory int64, processors int) int {
	return max(1, min(processors, int(memory/memoryPerWorker)))
}

// Uncached returns a stage that reads only what the store holds now.
func (s *Stage) Uncached() *Stage {
	other := *s
	other.cache, other.LoadList = filecache.New(s.Store, s.Dir, 0), nil
	other.footers, _ = lru.New[string, *columnar.File](32) // the size is valid
	return &other
}

// Forget drops what is cached of the files that gone reports.
func (s *Stage) Forget(gone func(key string) bool) {
	s.cache.Forget(gone)
	for _, key := range s.footers.Keys() {
		if gone(key) {
			s.footers.Remove(key)
		}
	}
}

// CheckFile reads the object at key from the store, and returns manifest.ErrDamaged unless it has file's content.
func (s *Stage) CheckFile(ctx context.Context, key string, file manifest.File) error {
	file.Key = key
	return columnar.CheckHash(ctx, filecache.New(s.Store, s.Dir, 0).Reader(ctx, key, file.Size), &file, s.transfers)
}

// openFile is a file with its footer and a reader.
type openFile struct {
	*columnar.File
	reader io.ReaderAt
}

// openAny opens a file that may have been written by another program.
func (s *Stage) openAny(ctx context.Context, schema *manifest.Schema, file *manifest.File) (openFile, error) {
	reader := s.cache.Reader(ctx, file.Key, file.Size)
	footer, ok := s.footers.Get(file.Key)
	if !ok {
		var err error
		if footer, err = columnar.Open(file.Key, reader, file.Size, schema); err != nil {
			return openFile{}, err
		}
		s.footers.Add(file.Key, footer)
	}
	return openFile{footer, reader}, nil
}

// open opens a file that has to be the one described.
func (s *Stage) open(ctx context.Context, schema *manifest.Schema, file *manifest.File) (openFile, error) {
	opened, err := s.openAny(ctx, schema, file)
	if err == nil && !opened.Matches(file.Groups) {
		err = fmt.Errorf("%w: %s has other row groups than were written", manifest.ErrDamaged, file.Key)
	}
	return opened, err
}
