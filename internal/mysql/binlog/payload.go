package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
)

// payload unpacks one of MySQL's compressed transactions an event at a time, so that its size does not matter.
type payload struct {
	events  io.Reader
	decoder *zstd.Decoder
	event   bytes.Buffer
}

func (p *payload) open(body []byte) (err error) {
	r := wire.Reader{Rest: body}
	compression := replication.ZSTD
	for field := r.Length(); field != replication.OTW_PAYLOAD_HEADER_END_MARK; field = r.Length() {
		if value := (wire.Reader{Rest: r.Counted()}); field == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compression = value.Length()
		}
	}
	if p.events = bytes.NewReader(r.Rest); r.Err() != nil || compression == replication.NONE {
		return r.Err()
	}
	if p.decoder == nil {
		// The highest level has a window of 128 MiB. With one goroutine the decoder needs no Close.
		if p.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20)); err != nil {
			return err
		}
	}
	err = p.decoder.Reset(p.events)
	p.events = p.decoder
	return err
}

// next returns an event with its header, or nil after the last.
func (p *payload) next() (event []byte, cut bool, err error) {
	const keptSize, sizeOffset = 4 << 20, 9
	if p.event.Reset(); p.event.Cap() > keptSize {
		p.event = bytes.Buffer{}
	}
	n, err := io.CopyN(&p.event, p.events, headerSize)
	if n == 0 && errors.Is(err, io.EOF) {
		p.events = nil
		return nil, false, nil
	}
	if err == nil {
		size := int64(wire.Little(p.event.Bytes()[sizeOffset:][:4])) - headerSize
		if cut = size > maxEvent; cut {
			_, err = io.CopyN(&p.event, p.events, keptSize)
			_, skipErr := io.CopyN(io.Discard, p.events, size-keptSize)
			err = errors.Join(err, skipErr)
		} else {
			_, err = io.CopyN(&p.event, p.events, size)
		}
	}
	if err != nil {
		return nil, false, fmt.Errorf("%w: a compressed transaction: %w", wire.ErrMalformed, err)
	}
	return p.event.Bytes(), cut, nil
}
