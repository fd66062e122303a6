package catalog

import (
	"bytes"
	_ "embed"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// The fields of the Iceberg specification that lakefeed fills. Readers take the others as null.
var (
	//go:embed manifest_entry.avsc
	manifestEntryText string
	//go:embed manifest_file.avsc
	manifestFileText string

	manifestEntrySchema = sync.OnceValue(func() *avro.Schema { return avro.MustParse(manifestEntryText) })
	manifestFileSchema  = sync.OnceValue(func() *avro.Schema { return avro.MustParse(manifestFileText) })
)

// statelessDeflate spares each file the megabyte that an ordinary compressor takes to set up.
type statelessDeflate struct{ ocf.Codec }

func (statelessDeflate) Compress(block []byte) ([]byte, error) {
	var packed bytes.Buffer
	err := flate.StatelessDeflate(&packed, block, true, nil)
	return packed.Bytes(), err
}

// encodeAvro gives the same container file for the same input.
func encodeAvro[T any](schema *avro.Schema, records []T, header map[string]string) ([]byte, error) {
	options := []ocf.WriterOpt{
		ocf.WithSyncMarker([16]byte([]byte("lakefeed\x00\xffblocks"))),
		// Even a tiny file needs a codec: pyiceberg cannot read one that names none.
		ocf.WithCodec(statelessDeflate{ocf.DeflateCodec(flate.BestSpeed)}),
	}
	for _, key := range slices.Sorted(maps.Keys(header)) {
		options = append(options, ocf.WithMetadata(map[string][]byte{key: []byte(header[key])}))
	}
	var file bytes.Buffer
	writer, err := ocf.NewWriter(&file, schema, options...)
	if err != nil {
		return nil, err
	}
	for i := range records {
		if err := writer.Encode(&records[i]); err != nil {
			return nil, err
		}
	}
	err = writer.Close()
	return file.Bytes(), err
}

func decodeManifestList(data []byte) ([]manifestFile, error) {
	reader, err := ocf.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var manifests []manifestFile
	for {
		var file manifestFile
		if err := reader.Decode(&file); errors.Is(err, io.EOF) {
			return manifests, reader.Close()
		} else if err != nil {
			return nil, err
		}
		manifests = append(manifests, file)
	}
}
