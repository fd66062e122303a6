package binlog

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/position"
)

// script is events, each as a type, a length and a body.
type script []byte

func event(code replication.EventType, body string) []byte {
	return append([]byte{byte(code), byte(len(body))}, body...)
}

func (s *script) Packet(int) ([]byte, bool, error) {
	if len(*s) < 2 || len(*s) < 2+int((*s)[1]) {
		return nil, false, io.EOF
	}
	code, body := (*s)[0], (*s)[2:2+int((*s)[1])]
	*s = (*s)[2+len(body):]
	packet := make([]byte, 1+headerSize)
	packet[1+4] = code
	binary.LittleEndian.PutUint32(packet[1+9:], uint32(headerSize+len(body)))
	return append(packet, body...), false, nil
}

func (*script) Charset(int) (*column.Charset, error) { return nil, nil }

func gtid(number byte) []byte {
	return event(replication.GTID_EVENT, "\x00"+string(bytes.Repeat([]byte{0x11}, 16))+string([]byte{number, 0, 0, 0, 0, 0, 0, 0}))
}

var (
	begin  = event(replication.QUERY_EVENT, string(make([]byte, 14))+"BEGIN")
	insert = slices.Concat(
		event(replication.TABLE_MAP_EVENT, "\x01\x00\x00\x00\x00\x00\x00\x00\x01d\x00\x01t\x00\x02\x01\xf5\x01\x01\x00"),
		event(replication.WRITE_ROWS_EVENTv2, "\x01\x00\x00\x00\x00\x00\x00\x00\x02\x00\x02\x03\x00\x07\x02\x04\x01"))
)

func TestIncidentsAndUnfinishedTransactionsEnd(t *testing.T) {
	feed := script(slices.Concat(gtid(1), begin, insert, gtid(2), begin, event(replication.XID_EVENT, "12345678"), event(replication.INCIDENT_EVENT, "\x01\x00")))
	cursor, err := NewCursor(&feed, position.Start, false)
	require.NoError(t, err)
	var ends []Event
	for e, err := cursor.Next(); err == nil; e, err = cursor.Next() {
		if e.Ends {
			ends = append(ends, Event{Kind: e.Kind, Abandons: e.Abandons})
		}
	}
	require.Equal(t, []Event{{Abandons: true}, {}, {Kind: Opaque}}, ends)
	require.EqualValues(t, "11111111-1111-1111-1111-111111111111:1-2", cursor.Position())
}

func FuzzEvents(f *testing.F) {
	f.Add(slices.Concat(gtid(1), begin, insert, event(replication.XA_PREPARE_LOG_EVENT, string(make([]byte, 13)))))
	f.Add(slices.Concat(event(replication.MARIADB_GTID_EVENT, "\x01"+string(make([]byte, 18))), event(replication.TRANSACTION_PAYLOAD_EVENT, "\x02\x03\xfc\xff\x00\x00")))
	f.Fuzz(func(t *testing.T, data []byte) {
		feed := script(data)
		cursor, err := NewCursor(&feed, position.Start, false)
		require.NoError(t, err)
		var layouts []column.Layout
		var images Images
		for e, err := cursor.Next(); err == nil; e, err = cursor.Next() {
			require.False(t, e.Ends && cursor.InTransaction())
			switch e.Kind {
			case TableMap:
				_, _, columns, _ := e.Table()
				layouts, _ = Layouts(columns)
			case Rows:
				for ok := images.Reset(e, layouts) == nil; ok && images.Next(); {
					require.Len(t, images.After, len(layouts))
				}
			case Prepare:
				_, _, _ = e.XA()
			}
		}
	})
}
