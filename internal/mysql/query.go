package mysql

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
)

// record is a row of text, in which null is empty.
type record []string

func (r record) int(i int) int64 {
	n, _ := strconv.ParseInt(r[i], 10, 64)
	return n
}

// queryNamed runs a statement with a small result, and returns the names of its columns too.
func (c *conn) queryNamed(ctx context.Context, sql string) (records []record, names map[string]int, err error) {
	err = c.during(ctx, func() error {
		result, err := c.Execute(sql)
		if err != nil {
			return err
		}
		defer result.Close()
		if !result.HasResultset() {
			return nil
		}
		names = make(map[string]int, len(result.Fields))
		for i, field := range result.Fields {
			names[string(field.Name)] = i
		}
		for _, data := range result.RowDatas {
			records = append(records, textRecord(data, len(result.Fields)))
		}
		return nil
	})
	return records, names, err
}

func textRecord(data []byte, columns int) record {
	const null = 0xfb
	values := make(record, columns)
	for i, r := 0, (wire.Reader{Rest: data}); i < columns && len(r.Rest) > 0; i++ {
		if r.Rest[0] == null {
			r.Bytes(1)
		} else {
			values[i] = string(r.Counted())
		}
	}
	return values
}

func (c *conn) query(ctx context.Context, sql string) ([]record, error) {
	records, _, err := c.queryNamed(ctx, sql)
	return records, err
}

// queryPrepared is query for one that runs often and whose columns are all text.
func (c *conn) queryPrepared(ctx context.Context, sql string, args ...any) (records []record, err error) {
	err = c.during(ctx, func() (err error) {
		if c.prepared[sql] == nil {
			if c.prepared[sql], err = c.Prepare(sql); err != nil {
				return err
			}
		}
		result, err := c.prepared[sql].Execute(args...)
		if err != nil {
			return err
		}
		defer result.Close()
		for _, values := range result.Values {
			r := make(record, len(values))
			for i := range values {
				r[i] = string(values[i].AsString())
			}
			records = append(records, r)
		}
		return nil
	})
	return records, err
}

// one runs a query that always has a row.
func (c *conn) one(ctx context.Context, sql string) (record, error) {
	records, err := c.query(ctx, sql)
	if err != nil || len(records) == 0 {
		return nil, cmp.Or(err, wire.ErrMalformed)
	}
	return records[0], nil
}

func (c *conn) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := c.query(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// send writes a command whose answer is read with packet.
func (c *conn) send(command []byte) error {
	if c.packets == nil {
		c.packets = wire.NewPackets(c.Conn.Conn.Conn)
	}
	c.ResetSequence()
	return c.WritePacket(append(make([]byte, 4, 4+len(command)), command...))
}

func (c *conn) packet(limit int) (payload []byte, cut bool, err error) {
	if payload, cut, err = c.packets.Next(limit); err == nil && payload[0] == gomysql.ERR_HEADER {
		return nil, false, c.HandleErrorPacket(slices.Clone(payload))
	}
	return payload, cut, err
}

// scan runs a query in the binary protocol and visits the packed rows. A row that is too large comes as nil.
func (c *conn) scan(ctx context.Context, sql string, visit func(payload []byte)) error {
	return c.during(ctx, func() error {
		prepared, err := c.Prepare(sql)
		if err != nil {
			return err
		}
		execute := binary.LittleEndian.AppendUint32([]byte{gomysql.COM_STMT_EXECUTE}, prepared.ID)
		if err := c.send(append(execute, gomysql.CURSOR_TYPE_NO_CURSOR, 1, 0, 0, 0)); err != nil {
			return err
		}
		return cmp.Or(c.readResult(visit), prepared.Close())
	})
}

// readResult reads column definitions and then rows, each up to an EOF packet.
func (c *conn) readResult(visit func(payload []byte)) error {
	for inRows := false; ; {
		payload, cut, err := c.packet(rows.MaxBytes + 1<<20)
		switch {
		case err != nil:
			return err
		case payload[0] == gomysql.EOF_HEADER:
			if inRows {
				return nil
			}
			inRows = true
		case cut:
			visit(nil)
		case inRows:
			visit(payload)
		}
	}
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteTable(name statement.Name) string {
	return quoteName(name.Schema) + "." + quoteName(name.Table)
}

// quoteText writes a name as a value of information_schema's character set, so that its indexes apply.
func quoteText(text string) string { return "_utf8mb3 x'" + hex.EncodeToString([]byte(text)) + "'" }

func joinWith[T any](items []T, separator string, write func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = write(item)
	}
	return strings.Join(texts, separator)
}
