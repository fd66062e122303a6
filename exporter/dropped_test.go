package exporter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

func TestOnlyTheOldestNamesWithoutFilesAreForgotten(t *testing.T) {
	s := &session{m: manifest.New("lake")}
	s.m.Tables["exported"] = &manifest.Table{Status: manifest.Dropped, Path: "exported"}
	s.m.Tables["hidden"] = &manifest.Table{Status: manifest.Excluded}
	for _, name := range []string{"d", "a", "c", "b"} {
		d := s.newDraft()
		d.remember(name)
		d.forgetOldestNames(2)
		s.m = d.m
	}
	require.Equal(t, []string{"a", "b", "c", "exported", "hidden"}, s.m.TableNames())
}
