package config

import (
	"math"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/manifest"
)

var (
	bucketName   = regexp.MustCompile(`^[\w.-]+$`)
	endpointURL  = regexp.MustCompile(`^https?://[^\s@/]+(/\S*)?$`)
	glueDatabase = regexp.MustCompile(`^[\w-]{1,255}$`)
)

func (v value) endpoint() string {
	return v.matching(endpointURL, "http://HOST:PORT or https://HOST, with no credentials in it")
}

func readStorage(v value, c *Config) {
	v.allow("type", "path", "bucket", "prefix", "region", "endpoint", "kms_key_id",
		"base", "current", "retention", "compression", "partition_by_tag")
	s := &c.Storage
	kind := v.get("type").choice("", "filesystem", "s3")
	if kind == "" && v.get("bucket").text("") != "" {
		kind = "s3"
		if v.get("path").text("") != "" {
			v.get("bucket").reject("is set beside storage.path", "type: s3 or type: filesystem, to say which one counts")
		}
	}
	if kind == "s3" {
		readBucket(v, s)
	} else {
		readFolder(v, s)
	}
	s.Base = v.get("base").flag(s.Base)
	s.Current = v.get("current").flag(s.Current)
	s.Retention = v.get("retention").duration(s.Retention, 0)
	s.Compression = v.get("compression").choice(s.Compression, "zstd", "snappy", "gzip", "none")
	if byTag := v.get("partition_by_tag"); byTag.flag(false) {
		byTag.reject("cannot be true: each table has one folder, whatever its tags", "partition_by_tag: false")
	}
}

func readBucket(v value, s *Storage) {
	s.Bucket = v.get("bucket").matching(bucketName, "the bucket's name alone, with the rest in storage.prefix")
	if s.Bucket == "" {
		v.get("bucket").reject("is missing", "the name of a bucket")
	}
	if prefix := strings.Trim(v.get("prefix").text(""), "/"); prefix != "" {
		s.Prefix = prefix + "/"
		// Readers normalise such paths, and would then look for other keys.
		if slices.ContainsFunc(strings.Split(prefix, "/"), func(f string) bool { return f == "" || f == "." || f == ".." }) {
			v.get("prefix").invalid("folder names with one / between them, such as cdc/prod/")
		}
	}
	s.Region = v.get("region").text("")
	s.Endpoint = v.get("endpoint").endpoint()
	s.KMSKeyID = v.get("kms_key_id").text("")
}

func readFolder(v value, s *Storage) {
	path := v.get("path")
	switch text := path.text(""); {
	case text == "":
		path.reject("is missing", "storage: {path: DIR}, or storage: {type: s3, bucket: NAME}")
	case strings.Contains(text, "://"):
		path.reject("is a URL, not a folder", "a folder; S3 is storage: {type: s3, bucket: NAME, prefix: PREFIX}, or --to s3://NAME/PREFIX")
	case v.get("kms_key_id").text("") != "":
		v.get("kms_key_id").reject("cannot encrypt a local folder", "type: s3, or remove the key")
	}
	s.Path = path.folder("")
}

func readFlush(v value, c *Config) {
	v.allow("interval_sec", "max_rows", "fold_interval_sec")
	c.Flush = Flush{
		Interval:     v.get("interval_sec").seconds(c.Flush.Interval),
		MaxRows:      v.get("max_rows").number(0, 0, math.MaxInt64),
		FoldInterval: v.get("fold_interval_sec").seconds(c.Flush.FoldInterval),
	}
}

func readState(v value, c *Config) {
	const leastMemory = 32 << 20
	v.allow("path", "memory", "cache", "type")
	path := v.get("path")
	c.State = State{
		Path:   path.folder(c.State.Path),
		Memory: v.get("memory").size(c.State.Memory, leastMemory),
		Cache:  v.get("cache").size(c.State.Cache, 0),
	}
	// pg-cdc names a database file here, which is left alone.
	isFile := v.get("type").choice("", "sqlite") != "" && path.text("") != ""
	if isFile || slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, filepath.Ext(c.State.Path)) {
		c.State.Path += ".lakefeed"
	}
	if inside, err := filepath.Rel(c.State.Path, c.Storage.Path); err == nil && filepath.IsLocal(inside) {
		path.reject("holds the lake, and is a cache that may be emptied", "separate folders for the lake and the state")
	}
}

func readCatalog(v value, c *Config) {
	v.allow("type", "database", "region", "endpoint", "table_format")
	kind := v.get("type").choice("", "glue", "none")
	if kind == "none" {
		return
	}
	database, format := v.get("database"), v.get("table_format")
	catalog := manifest.Catalog{
		Database: strings.ToLower(database.matching(glueDatabase, "a name of letters, digits and _")),
		Region:   v.get("region").text(c.Storage.Region),
		Endpoint: v.get("endpoint").endpoint(),
		Format:   manifest.TableFormat(format.choice(string(c.Catalog.Format), string(manifest.IcebergFormat), string(manifest.HiveFormat))),
	}
	switch {
	case catalog.Database == "" && (kind != "" || format.present()):
		database.reject("is missing", "the name of a Glue database, which is created if need be")
	case catalog.Format == manifest.HiveFormat && !c.Storage.Current:
		format.reject("is hive, which registers current/, and storage.current is false", "table_format: iceberg, or current: true")
	case catalog.Database != "":
		c.Catalog = catalog
	}
}

func readChanges(v value, c *Config) {
	v.allow("enabled", "only", "operations", "retention")
	feed := &c.Changes
	feed.Only = v.get("only").flag(false)
	feed.Enabled = v.get("enabled").flag(feed.Only)
	if feed.Only && !feed.Enabled {
		v.get("only").reject("is true and changes.enabled is false, so nothing would be exported", "remove one of the two")
	}
	feed.Retention = v.get("retention").duration(feed.Retention, time.Second)

	list := v.get("operations")
	if !list.present() {
		return
	}
	var chosen []string
	for _, item := range list.items() {
		chosen = append(chosen, item.decision(operations...))
	}
	if len(chosen) == 0 {
		list.reject("is empty", "some of "+strings.Join(operations, ", ")+"; or remove it to keep all")
	}
	feed.Operations = slices.DeleteFunc(slices.Clone(operations), func(op string) bool { return !slices.Contains(chosen, op) })
}

func readMonitor(v value, c *Config) {
	v.allow("listen")
	listen := v.get("listen")
	if c.Monitor.Listen = listen.text(""); c.Monitor.Listen == "" {
		return
	}
	_, port, err := net.SplitHostPort(c.Monitor.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		listen.invalid(`"127.0.0.1:9090", or ":9090" for every interface`)
	}
}
