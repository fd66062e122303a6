package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// A query finds tables and columns in the live catalog, whatever its snapshot, and a file written since the snapshot
// looks empty. So with the lock held, this compares catalog rows, which are as of the snapshot, with functions, which
// are live. It takes the name and oid of what is read, and the oids of the relations that hold its rows.
const prepareUnchanged = `
	PREPARE unchanged(text, oid, oid[]) AS SELECT coalesce(to_regclass($1) = $2, false)
		AND NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY($3) AND (
			relfilenode IS DISTINCT FROM pg_relation_filenode(oid) OR oid <> $2 AND pg_partition_root(oid) IS DISTINCT FROM $2))
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $2 AND attnum > 0 AND NOT attisdropped
			AND (pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum)).object_names[3] IS DISTINCT FROM attname);`

const (
	// copyHeader is the signature, no flags and no extension.
	copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyEnd    = "\xff\xff"
	// unpacedBytes keeps small tables from waiting for a pause.
	unpacedBytes = 256 << 10
	// framingBytes is more than the lengths and headers in a message about one row.
	framingBytes = 64 << 10
)

// The server takes a kilobyte for each value of a row. Past wideColumns, glibc gives that memory back to the kernel
// after every row, which makes COPY five times slower. It stops doing so once it has freed a larger block, and
// growHeap, which returns no row, makes it free one.
const (
	wideColumns = 64
	growHeap    = `SELECT WHERE octet_length(repeat(repeat(' ', 2000), 2000)) = 0;`
)

// callerError keeps an error of a callback from being explained as the server's.
type callerError struct{ error }

func (s *snapshot) Read(ctx context.Context, table *manifest.SourceTable, piece source.Range, emit func(rows.Row) error) error {
	t, err := s.describe(table)
	if err != nil {
		return err
	}
	blocks, err := parseRange(piece)
	if err != nil {
		return err
	}
	d := copyDecoder{codecs: newCodecs(table, s.rawBytes)}
	sql, err := readStatements(t, blocks, d.codecs)
	if err != nil {
		return err
	}
	return s.withReader(ctx, func(w *wire) error {
		if len(d.codecs) > wideColumns && !w.heapGrown {
			sql, w.heapGrown = growHeap+sql, true
		}
		err := startCopy(w, sql)
		if err == nil {
			err = d.copyRows(w, emit)
		}
		if own, ok := errors.AsType[callerError](err); ok {
			return own.error
		}
		return s.explainRead(table, err)
	})
}

func (s *snapshot) explainRead(table *manifest.SourceTable, err error) error {
	switch {
	case errors.Is(err, source.ErrChanged):
		return err
	case hasCode(err, codeTooLarge):
		return source.ErrRowTooLarge
	case hasCode(err, codeLocked, codeDeadlock, codeNoTable, codeNoSchema, codeNoColumn, codeNoPrivilege, codeSerialization):
		return fmt.Errorf("%w: %w", source.ErrChanged, err)
	}
	return s.source.explain("read "+table.FullName(), err)
}

// readStatements lock, check, copy and unlock, in one round trip.
func readStatements(t *tree, blocks blockRange, codecs []codec) (string, error) {
	i := slices.IndexFunc(t.relations, func(r *relation) bool { return r.OID == blocks.relation })
	if i < 0 {
		return "", fmt.Errorf("%w: a partition is gone", source.ErrChanged)
	}
	r := t.relations[i]
	holders, conditions := []*relation{r}, []string{"true"}
	if r.partitioned() {
		holders = t.leaves()
		conditions = append(conditions, "tableoid = ANY("+oidArray(holders)+")")
	}
	if blocks.from > 0 {
		conditions = append(conditions, fmt.Sprintf("ctid >= '(%d,0)'", blocks.from))
	}
	if blocks.to > 0 {
		conditions = append(conditions, fmt.Sprintf("ctid < '(%d,0)'", blocks.to))
	}
	columns := make([]string, len(codecs))
	for i, c := range codecs {
		columns[i] = quoteName(c.column)
		if c.binary == nil {
			// Unlike a cast, concat uses the output function. Unlike IS NULL, num_nulls does not look into a composite.
			columns[i] = fmt.Sprintf("CASE WHEN num_nulls(%s) = 0 THEN concat(%[1]s) END", columns[i])
		}
	}
	return fmt.Sprintf(`SELECT FROM %s LIMIT 0; EXECUTE unchanged(%s, %d, %s);
		COPY (SELECT %s FROM %[1]s WHERE %[6]s) TO STDOUT (FORMAT binary);`+unlock,
		r.sqlTarget(), quoteText(r.SQLName), r.OID, oidArray(holders), strings.Join(columns, ", "), strings.Join(conditions, " AND ")), nil
}

func oidArray(relations []*relation) string {
	oids := make([]string, len(relations))
	for i, r := range relations {
		oids[i] = formatOID(r.OID)
	}
	return "'{" + strings.Join(oids, ",") + "}'"
}

func startCopy(w *wire, sql string) error {
	w.socket.paced = false
	if err := w.send(&pgproto3.Query{String: sql}); err != nil {
		return err
	}
	unchanged, err := w.await('D')
	if err == nil && !bytes.HasSuffix(unchanged, []byte("t")) {
		return fmt.Errorf("%w: it was altered, truncated or rewritten after the snapshot began", source.ErrChanged)
	}
	return err
}

// copyDecoder decodes binary COPY, in which the server sends each row as one message:
//
//	16-bit column count   (32-bit length, bytes) ...
type copyDecoder struct {
	codecs []codec
	row    rows.Row
}

// copyRows reads until the server is ready for the next query.
func (d *copyDecoder) copyRows(w *wire, emit func(rows.Row) error) error {
	for received := 0; ; {
		kind, size, err := w.next()
		if err != nil {
			return err
		}
		if kind != 'd' {
			if _, err := w.control(kind, size); err != nil || kind == 'Z' {
				return err
			}
			continue
		}
		if size > rows.MaxBytes+framingBytes {
			return callerError{source.ErrRowTooLarge}
		}
		message, err := w.body(size)
		if err != nil {
			return err
		}
		if received == 0 {
			message = bytes.TrimPrefix(message, []byte(copyHeader))
		}
		received += size
		w.socket.paced = received > unpacedBytes
		if string(message) == copyEnd {
			continue
		}
		if err = d.decode(message); err == nil {
			err = emit(d.row)
		}
		if err != nil {
			return callerError{err}
		}
	}
}

func (d *copyDecoder) decode(message []byte) (err error) {
	if len(message) < 2 || int(binary.BigEndian.Uint16(message)) != len(d.codecs) {
		return errProtocol
	}
	row, rest := rows.Row(reuse(d.row, len(message)+cellGrowth*len(d.codecs))), message[2:]
	for i := range d.codecs {
		if len(rest) < 4 {
			return errProtocol
		}
		length := binary.BigEndian.Uint32(rest)
		if rest = rest[4:]; length == nullLength {
			row = rows.AppendNull(row)
			continue
		}
		if int(length) > len(rest) {
			return errProtocol
		}
		c := &d.codecs[i]
		decode := c.binary
		if decode == nil {
			decode = c.text
		}
		if row, err = decode(row, rest[:length]); err != nil {
			return c.blame(err)
		}
		rest = rest[length:]
	}
	if d.row = row; len(row) > rows.MaxBytes {
		return source.ErrRowTooLarge
	}
	return nil
}
