package catalog

import (
	"bytes"
	"compress/flate"
	_ "embed"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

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

// encodeAvro gives the same container file for the same input.
func encodeAvro[T any](schema *avro.Schema, records []T, header map[string]string) ([]byte, error) {
	options := []ocf.WriterOpt{ocf.WithSyncMarker([16]byte([]byte("lakefeed\x00\xffblocks")))}
	for _, key := range slices.Sorted(maps.Keys(header)) {
		options = append(options, ocf.WithMetadata(map[string][]byte{key: []byte(header[key])}))
	}
	// Setting up a compressor costs more than it saves on a few records.
	const fewRecords = 16
	if len(records) > fewRecords {
		options = append(options, ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)))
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
