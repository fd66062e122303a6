//go:build engines

package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// This tests what is committed, since that is what a clone gets.
func TestEnginesAFreshCloneInstallsPackagesAndDemonstrates(t *testing.T) {
	t.Parallel()
	root, dir := must(filepath.Abs(moduleRoot))(t), t.TempDir()
	clone := filepath.Join(dir, "clone")
	run := func(program string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOBIN="+filepath.Join(dir, "installed"), "TMPDIR="+dir,
			"LAKEFEED_TOOLS="+cmp.Or(os.Getenv("LAKEFEED_TOOLS"), filepath.Join(root, ".tools")))
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	run("git", "clone", "--quiet", "file://"+root, clone)
	platform := runtime.GOOS + "_" + runtime.GOARCH
	printed := run("make", "-C", clone, "VERSION=v9.9.9", "PLATFORMS="+platform, "install", "dist", "demo")
	require.Regexp(t, `101 +1 +shipped +42\.50 +web`, printed)

	name := "lakefeed_v9.9.9_" + platform
	archive := filepath.Join(clone, "dist", name+".tar.gz")
	checksum := fmt.Sprintf("%x  %s.tar.gz", sha256.Sum256([]byte(readText(t, archive))), name)
	require.Equal(t, checksum, strings.TrimSpace(readText(t, filepath.Join(clone, "dist", "SHA256SUMS"))))
	run("tar", "-xzf", archive)
	require.NoError(t, os.RemoveAll(clone))

	for _, folder := range []string{name, "installed"} {
		l := newLake(newPostgres(t).createShop())
		l.program = filepath.Join(dir, folder, "lakefeed")
		require.Contains(t, l.run("version"), "v9.9.9")
		l.run("init")
		l.src.changeShop()
		l.sync()
	}
}
