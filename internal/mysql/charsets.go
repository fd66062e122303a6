package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/manifest"
)

// tableCharsets are the character sets whose characters are few enough to be listed by the server.
var tableCharsets = regexp.MustCompile(`^(latin\d|cp\d+|koi8[ru]|mac(ce|roman)|ascii|armscii8|dec8|geostd8|greek|hebrew|hp8|` +
	`keybcs2|swe7|tis620|big5|gb2312|gbk|sjis|ujis|eucjpms|euckr)$`)

func knownCharset(name string) bool {
	_, ok := column.UnicodeCharset(name)
	return ok || tableCharsets.MatchString(name)
}

// charsetCache holds character sets as the server itself converts them, which no standard table quite does.
type charsetCache struct {
	mu         sync.Mutex
	byName     map[string]*column.Charset
	collations sync.Map
}

func (s *Source) charset(ctx context.Context, name string) (*column.Charset, error) {
	if charset, ok := column.UnicodeCharset(name); ok {
		return charset, nil
	}
	if !knownCharset(name) {
		return nil, fmt.Errorf("the character set %s is not supported", name)
	}
	cache := &s.charsets
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.byName[name] == nil {
		characters, err := s.listCharacters(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("read the character set %s: %w", name, err)
		}
		if cache.byName == nil {
			cache.byName = map[string]*column.Charset{}
		}
		cache.byName[name] = column.TableCharset(characters)
	}
	return cache.byName[name], nil
}

// listCharacters tries every code that a character may have: any byte, two that start with a high one, and the
// three-byte codes of EUC-JP. They are sifted here, since MySQL loses rows when it pushes a condition into the union.
func (s *Source) listCharacters(ctx context.Context, charset string) (map[uint32]rune, error) {
	records, err := s.query(ctx, strings.ReplaceAll(`
		WITH RECURSIVE bytes (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM bytes WHERE n < 255),
		widest (n) AS (SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = '{charset}'),
		codes (code, size) AS (
			SELECT n, 1 FROM bytes
			UNION ALL SELECT a.n * 256 + b.n, 2 FROM bytes a, bytes b, widest w WHERE w.n > 1 AND a.n > 128 AND b.n >= 64
			UNION ALL SELECT 143 * 65536 + a.n * 256 + b.n, 3 FROM bytes a, bytes b, widest w WHERE w.n > 2 AND a.n > 160 AND b.n > 160)
		SELECT code, CONVERT(CHAR(code USING {charset}) USING utf8mb4), LENGTH(CHAR(code USING {charset})) = size FROM codes`, "{charset}", charset))
	characters := make(map[uint32]rune, len(records))
	for _, r := range records {
		if character, size := utf8.DecodeRuneInString(r[1]); r[2] == "1" && size > 0 && size == len(r[1]) {
			characters[uint32(r.int(0))] = character
		}
	}
	return characters, err
}

// collationCharset returns the character set that a client wrote a statement in. An unknown one reads as UTF-8.
func (s *Source) collationCharset(ctx context.Context, collation int) (*column.Charset, error) {
	if charset, ok := s.charsets.collations.Load(collation); ok {
		return charset.(*column.Charset), nil
	}
	records, err := s.query(ctx, "SELECT CHARACTER_SET_NAME FROM information_schema.COLLATIONS WHERE ID = "+strconv.Itoa(collation))
	var charset *column.Charset
	if err == nil && len(records) > 0 && knownCharset(records[0][0]) {
		charset, err = s.charset(ctx, records[0][0])
	}
	if err == nil {
		s.charsets.collations.Store(collation, charset)
	}
	return charset, err
}

// codec returns the codec of a column, whose Detail is its character set.
func (s *Source) codec(ctx context.Context, c manifest.SourceColumn) (codec column.Codec, err error) {
	codec = column.Codec{Name: c.Name, Want: c.Type}
	if codec.Spec, err = column.Parse(c.SourceType); err == nil {
		codec.Charset, err = s.charset(ctx, c.Detail)
	}
	return codec, err
}

func (s *Source) codecs(ctx context.Context, table *manifest.SourceTable) (codecs []column.Codec, err error) {
	codecs = make([]column.Codec, len(table.Columns))
	for i, c := range table.Columns {
		if codecs[i], err = s.codec(ctx, c); err != nil {
			return nil, fmt.Errorf("column %s of %s: %w", c.Name, table.FullName(), err)
		}
	}
	return codecs, nil
}
