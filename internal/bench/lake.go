package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
	"github.com/lakefeed/lakefeed/manifest"
)

// lake is one export of a source, with its configuration and state folder.
type lake struct {
	*source
	label, dir string
	// config may grow between commands.
	config string
	// rules are lines of the section "tables".
	rules   string
	store   objstore.Store
	isLocal bool
	failure error
}

// newLake names the lake's profiles after label.
func (s *source) newLake(label string, at place) *lake {
	t := s.trial
	t.lakes++
	name := fmt.Sprint("lake", t.lakes)
	l := &lake{source: s, label: label, dir: filepath.Join(t.work, name), isLocal: at == local}
	t.cleanups = append(t.cleanups, func() { _ = os.RemoveAll(l.dir) })
	err := cmp.Or(at.err, os.MkdirAll(l.dir, 0o755))
	storage := fmt.Sprintf("path: '%s/lake'", l.dir)
	switch {
	case err != nil:
	case l.isLocal:
		l.store, err = objstore.NewFolder(l.dir + "/lake")
	default:
		storage = fmt.Sprintf("type: s3, bucket: %s, prefix: %s/, region: %s, endpoint: '%s'", bucket, name, fakeaws.Region, at.endpoint)
		l.store, err = objstore.NewS3(context.Background(), objstore.S3Options{Bucket: bucket, Prefix: name + "/", Region: fakeaws.Region, Endpoint: at.direct})
	}
	l.fail(err)
	l.config = fmt.Sprintf("source: {%s: {url: '%s'}}\nstorage: {%s}\nstate: {path: '%s/state'}\n", s.kind, s.db.url(s.database), storage, l.dir)
	return l
}

// lakes are alike, one for each round.
type lakes []*lake

func (s *source) newLakes(label string, at place) lakes {
	all := make(lakes, s.trial.rounds)
	for i := range all {
		all[i] = s.newLake(label, at)
	}
	return all
}

// export is the best of lake.export.
func (all lakes) export(args ...string) usage {
	return all[0].trial.best(func(round int) usage { return all[round].export(args...) })
}

// fail keeps the first error of the lake or its source, and reports whether there is one.
func (l *lake) fail(err error) bool {
	l.failure = cmp.Or(l.failure, l.err, err)
	return l.failure != nil
}

func (l *lake) command(args ...string) *exec.Cmd {
	file := filepath.Join(l.dir, "lakefeed.yml")
	l.fail(os.WriteFile(file, []byte(l.config+"tables:\n  exclude: ['*.fresh']\n"+l.rules), 0o644))
	cmd := exec.Command(l.trial.binary, append(args, "--config", file, "--log-format", "json")...)
	if l.trial.profiles != "" {
		name := strings.NewReplacer("/", "_", " ", "_").Replace(l.trial.name + " " + l.label + " " + args[0])
		cmd.Args = append(cmd.Args, "--cpuprofile", filepath.Join(l.trial.profiles, name+".pprof"))
	}
	return cmd
}

// run times a command. Its failure does not stick to the lake.
func (l *lake) run(args ...string) usage {
	cmd := l.command(args...)
	if l.failure != nil {
		return usage{err: l.failure}
	}
	return timed(l.trial.timeout, cmd)
}

// export times a command after which the lake must hold the source's rows, in its manifest and, if it is local, in
// the footers of current/. Those files are its output.
func (l *lake) export(args ...string) usage {
	u := l.run(args...)
	l.fail(u.err)
	l.checkManifest()
	if l.isLocal && l.failure == nil {
		var rows int64
		rows, u.Output, u.err = readFooters(filepath.Join(l.dir, "lake", manifest.CurrentFolder("*"), "*.parquet"))
		l.fail(cmp.Or(u.err, expectRows("current/", rows, l.count())))
	}
	u.err = l.failure
	return u
}

func (l *lake) checkManifest() {
	var rows int64
	for _, table := range l.activeTables() {
		rows += table.RowCount
	}
	l.fail(expectRows("the manifest", rows, l.count()))
}

func (l *lake) activeTables() (active []*manifest.Table) {
	if l.fail(nil) {
		return nil
	}
	m, _, err := manifest.Load(context.Background(), l.store)
	if l.fail(err) {
		return nil
	}
	for _, table := range m.Tables {
		if table.Status == manifest.Active {
			active = append(active, table)
		}
	}
	return active
}

// parts lists the keys of the parts of a lake that has one table, in key order.
func (l *lake) parts() (keys []string) {
	for _, table := range l.activeTables() {
		list, err := manifest.LoadFileList(context.Background(), l.store, table.Parts)
		if l.fail(err) {
			return nil
		}
		for _, file := range list.Data {
			keys = append(keys, file.Key)
		}
	}
	if len(keys) == 0 {
		l.fail(errors.New("the lake has no parts"))
	}
	return keys
}

func readFooters(glob string) (rows, size int64, err error) {
	paths, err := filepath.Glob(glob)
	for _, path := range paths {
		fileRows, fileSize, err := readFooter(path)
		if err != nil {
			return 0, 0, fmt.Errorf("%s: %w", path, err)
		}
		rows, size = rows+fileRows, size+fileSize
	}
	return rows, size, err
}

func readFooter(path string) (rows, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return 0, 0, err
	}
	footer, err := parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return 0, 0, err
	}
	return footer.NumRows(), info.Size(), nil
}
