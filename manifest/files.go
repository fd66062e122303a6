package manifest

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/lakefeed/lakefeed/internal/objstore"
)

// ErrDamaged means that an object which the manifest lists is missing or corrupt.
var ErrDamaged = errors.New("a file of the lake is missing or corrupt")

// Stamp is the writer and the commit that an immutable object was made for.
// It is part of the object's name, so that a name which was once dropped never comes back.
type Stamp struct {
	Epoch  int64
	Commit int64
}

// Key names an immutable object in a folder: <commit>-<epoch>-<hash><suffix>.
func (s Stamp) Key(folder, hash, suffix string) string {
	return fmt.Sprintf("%s/%010d-%d-%s%s", folder, s.Commit, s.Epoch, hash, suffix)
}

// Put writes data as an immutable object and returns its key.
func (s Stamp) Put(ctx context.Context, store objstore.Store, folder, suffix string, data []byte) (string, error) {
	key := s.Key(folder, Hash(data), suffix)
	if _, err := store.Put(ctx, key, bytes.NewReader(data)); err != nil {
		return "", err
	}
	return key, nil
}

// StampOf reads the stamp from a key. It reports false for an object that lakefeed did not name.
func StampOf(key string) (Stamp, bool) {
	fields := strings.SplitN(path.Base(key), "-", 3)
	if len(fields) != 3 || len(fields[0]) < 10 || strings.IndexByte(fields[2], '.') != hashLength {
		return Stamp{}, false
	}
	commit, commitErr := strconv.ParseInt(fields[0], 10, 64)
	epoch, epochErr := strconv.ParseInt(fields[1], 10, 64)
	return Stamp{Epoch: epoch, Commit: commit}, commitErr == nil && epochErr == nil
}

const hashLength = 32

// Hash is the first half of data's SHA-256, in hexadecimal.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:hashLength/2])
}

// File is an immutable Parquet file.
type File struct {
	Key  string `json:"key"`
	Hash string `json:"hash"`
	Size int64  `json:"size"`
	// Tag is the store's tag at upload. Another tag calls for a check of the content.
	Tag  string `json:"tag,omitempty"`
	Rows int64  `json:"rows"`
	// Commit first listed the file, and is its Iceberg sequence number.
	Commit int64 `json:"commit"`
	// Columns has statistics by field id; list columns have none.
	Columns []ColumnStats `json:"columns,omitempty"`
	Groups  []Group       `json:"groups,omitempty"`
	// LastKey ends the key range that Groups[0].FirstKey begins.
	LastKey []byte `json:"last_key,omitempty"`
}

// RawBytes is the size of the file's rows before encoding.
func (f *File) RawBytes() (total int64) {
	for _, group := range f.Groups {
		total += group.RawBytes
	}
	return total
}

// Group is a Parquet row group. The groups of a file lie back to back after the 4-byte magic number.
type Group struct {
	FirstKey []byte `json:"first_key"`
	Rows     int64  `json:"rows"`
	RawBytes int64  `json:"raw_bytes"`
	Size     int64  `json:"size"`
	// Cut is the boundary that the first row makes by its content.
	Cut Cut `json:"cut,omitempty"`
}

// Cut is the kind of boundary that a row makes.
type Cut uint8

// A row that starts a part also starts a row group.
const (
	NoCut Cut = iota
	GroupCut
	PartCut
)

// ColumnStats bounds one column of a file.
type ColumnStats struct {
	ID    int   `json:"id"`
	Nulls int64 `json:"nulls,omitempty"`
	NaNs  int64 `json:"nans,omitempty"`
	// Lower and Upper are canonical values (see package rows), each nil if unknown. Long ones are cut short, and
	// still bound the values.
	Lower []byte `json:"lower"`
	Upper []byte `json:"upper"`
}

// Field ids that Iceberg reserves for position-delete files.
const (
	DeletePathID     = 2147483546
	DeletePositionID = 2147483545
)

// FileList is an immutable object of its own, which keeps the manifest small.
type FileList struct {
	// Key is where the list is stored; it is empty until Save, and for a list without files.
	Key string `json:"-"`
	// Data holds rows; Deletes holds Iceberg position deletes against any of the table's data files.
	Data    []File `json:"data,omitempty"`
	Deletes []File `json:"deletes,omitempty"`
}

var gzipWriters = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return writer
}}

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// Save stores the list in the table's metadata folder and sets Key, unless it is stored or empty.
func (l *FileList) Save(ctx context.Context, store objstore.Store, tablePath string, stamp Stamp) (err error) {
	if l.Key != "" || len(l.Data)+len(l.Deletes) == 0 {
		return nil
	}
	var packed bytes.Buffer
	writer := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(writer)
	writer.Reset(&packed)
	if err := errors.Join(json.NewEncoder(writer).Encode(l), writer.Close()); err != nil {
		return err
	}
	l.Key, err = stamp.Put(ctx, store, MetadataFolder(tablePath), ".files.json.gz", packed.Bytes())
	return err
}

// LoadFileList reads a list. The empty key gives the empty list.
func LoadFileList(ctx context.Context, store objstore.Store, key string) (*FileList, error) {
	list := &FileList{Key: key}
	if key == "" {
		return list, nil
	}
	packed, _, err := store.Get(ctx, key)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return nil, err
	}
	reader := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(reader)
	var text []byte
	if err == nil {
		err = reader.Reset(bytes.NewReader(packed))
	}
	if err == nil {
		text, err = io.ReadAll(reader)
	}
	if err == nil {
		err = json.Unmarshal(text, list)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrDamaged, key, err)
	}
	return list, nil
}
