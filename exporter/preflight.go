package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/lakefeed/lakefeed/internal/awsconfig"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// Preflight checks all that an export needs, and leaves nothing behind.
func (e *Exporter) Preflight(ctx context.Context) []problem.Check {
	store, m, storeChecks := e.checkStorage(ctx)
	sourceChecks, largest := e.checkSource(ctx, m)
	checks := slices.Concat(sourceChecks, storeChecks, []problem.Check{e.checkDisk(largest)})
	if c := e.config.Catalog; c.Database != "" && store != nil {
		opened, err := e.openCatalog(ctx, c, store)
		if err != nil {
			return append(checks, problem.CheckOf("Glue", "", err))
		}
		checks = append(checks, opened.Preflight(ctx)...)
	}
	return checks
}

func (e *Exporter) checkStorage(ctx context.Context) (objstore.Store, *manifest.Manifest, []problem.Check) {
	store, err := e.openStore(ctx)
	if err != nil {
		return nil, nil, []problem.Check{problem.CheckOf("storage", "", err)}
	}
	checks := objstore.Preflight(ctx, store, manifest.ControlFolder)
	if slices.ContainsFunc(checks, func(c problem.Check) bool { return c.Verdict == problem.Fail }) {
		return store, nil, checks
	}
	switch m, _, err := e.loadOwnManifest(ctx, store); {
	case errors.Is(err, manifest.ErrNoLake):
		return store, nil, append(checks, problem.CheckOf("lake", "none yet at "+store.URL(""), nil))
	case err != nil:
		return store, nil, append(checks, problem.CheckOf("lake", "", err))
	default:
		return store, m, append(checks, problem.CheckOf("lake", fmt.Sprintf("%s, at commit %d", m.Phase, m.Commit), nil))
	}
}

// checkSource also returns the size of the largest included table.
func (e *Exporter) checkSource(ctx context.Context, m *manifest.Manifest) (checks []problem.Check, largest int64) {
	in, err := e.inspect(ctx, m)
	if err != nil {
		return []problem.Check{problem.CheckOf("source", "", err)}, 0
	}
	defer in.source.Close()
	var wanted []*source.Table
	for _, v := range in.verdicts {
		if in.policy.Decide(v.table.FullName(), v.ancestry.aliases()...).Included() {
			wanted, largest = append(wanted, v.table), max(largest, v.table.EstimatedBytes)
		}
	}
	checks = in.source.Preflight(ctx, wanted)
	_, namesErr := checkNames(in.m, in.verdicts, in.server.DefaultSchema, e.config.Changes.Enabled)
	summary := fmt.Sprintf("the policy includes %d of %d tables", len(wanted), len(in.verdicts))
	checks = append(checks, problem.CheckOf("tables and rules", summary, cmp.Or(in.checkRules(in.verdicts, in.m, false), namesErr)))
	if in.m.Phase == manifest.Streaming {
		checks = append(checks, problem.CheckOf("continuity", "the log goes on from "+string(m.Source.Position),
			in.source.CheckContinuity(ctx, m.Source.Identity, m.Source.Position, m.Source.Landmark)))
	}
	return checks, largest
}

// checkDisk asks for room to sort the largest table, and warns without room for a second beside it.
func (e *Exporter) checkDisk(largest int64) problem.Check {
	const name = "disk"
	folder := e.config.State.Path
	for _, err := os.Stat(folder); err != nil && folder != filepath.Dir(folder); _, err = os.Stat(folder) {
		folder = filepath.Dir(folder)
	}
	const writable = 2
	var disk syscall.Statfs_t
	if err := cmp.Or(syscall.Access(folder, writable), syscall.Statfs(folder, &disk)); err != nil {
		return problem.CheckOf(name, "", stateError(fmt.Errorf("%s: %w", folder, err)))
	}
	free, needed := disk.Bavail*uint64(disk.Bsize), uint64(largest)
	check := problem.CheckOf(name, fmt.Sprintf("%s free at %s; sorting the largest table takes about %s", humanize.IBytes(free), folder, humanize.IBytes(needed)), nil)
	if free < 2*needed {
		check.Verdict, check.Try = problem.Warn, "point state.path at a disk with "+humanize.IBytes(2*needed)+" free"
	}
	if free < needed {
		check.Verdict = problem.Fail
	}
	return check
}

// IAMPolicies returns the least that the writer and a read-only analyst need, as IAM policy documents.
func (e *Exporter) IAMPolicies() (writer, analyst string, err error) {
	c := e.config
	if !e.storeIsRemote() {
		return "", "", problem.Usage("the lake is in a local folder, which needs no IAM policy").WithTry("set storage.type: s3 and a bucket, or pass --to s3://bucket/prefix")
	}
	r := awsconfig.Resources{
		Bucket: c.Storage.Bucket, Prefix: c.Storage.Prefix, Region: cmp.Or(c.Catalog.Region, c.Storage.Region),
		GlueDatabase: c.Catalog.Database, KMSKeyID: c.Storage.KMSKeyID,
	}
	if address, err := url.Parse(c.Source.URL); err == nil && c.Source.IAMAuth {
		r.RDSUser = address.User.Username()
	}
	return awsconfig.WriterPolicy(r), awsconfig.AnalystPolicy(r), nil
}
