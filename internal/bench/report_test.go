package main

import (
	"encoding/xml"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResultsMergeByCaseAndFailuresYieldNoFigure(t *testing.T) {
	var printed strings.Builder
	b := &bench{options: options{scale: 1, out: filepath.Join(t.TempDir(), "bench.json")}, table: markdown{to: &printed}}
	run := &trial{bench: b, name: "headline/trips", rounds: 1}
	floor, fast, slow := usage{Wall: 2}, usage{Wall: 3}, usage{Wall: 5}

	run.record("init", slow, timeRatio(slow, "COPY", floor, 1.8))
	run.record("verify", fast, timeRatio(fast, "COPY", usage{err: errors.New("no floor")}, 1.8))
	run.record("init", fast, timeRatio(fast, "COPY", floor, 1.8))

	require.Contains(t, printed.String(), "| trips: init | 5 |  |  |  | **2.5× COPY (2 s), target 1.8** | **missed** |")
	require.Contains(t, printed.String(), "| trips: verify |  |  |  |  | no floor | **failed** |")
	require.Contains(t, printed.String(), "| trips: init | 3 |  |  |  | 1.5× COPY (2 s), target 1.8 | met |")
	require.Equal(t, 1, b.failed)

	saved, err := readResults(b.out)
	require.NoError(t, err)
	require.Len(t, saved, 2)
	require.Equal(t, fast, saved[0].Usage)
	require.Empty(t, saved[1].Checks)

	svg := plot(saved)
	require.Equal(t, 1, strings.Count(svg, `<circle class="met"`))
	require.NotContains(t, svg, "%!")
	for tokens := xml.NewDecoder(strings.NewReader(svg)); err == nil; {
		_, err = tokens.Token()
	}
	require.ErrorIs(t, err, io.EOF)
}

func TestAShapeHasARowForEachPlaceThatWasMeasured(t *testing.T) {
	var results []result
	for i, command := range shapeCommands {
		u := usage{Wall: float64(i + 1), CPU: 0.5, Others: 0.25, Peak: 100 * mib, Output: 2e6}
		checks := []check{timeRatio(u, "COPY", usage{Wall: 1}, 3), timeRatio(u, usualSize, usage{Wall: 0.4}, 12), underOneGiB(u)}
		results = append(results, result{Scenario: "tenfold/postgres/arrays", Case: localPlace + " " + command, Usage: u, Checks: checks})
	}
	var printed strings.Builder
	printMatrices(&printed, results)
	require.Contains(t, printed.String(), "### tenfold/postgres\n")
	require.Contains(t, printed.String(), "| arrays, local | 1, 1, 1 | 1×, 2.5× usual<br>1 / 0.5 + 0.25 / 100 |")
	require.Contains(t, printed.String(), "| **5×**, **12.5× usual**<br>5 / 0.5 + 0.25 / 100 | 2 |\n")
	require.NotContains(t, printed.String(), farPlace)
}

func TestEveryDatasetHasAScript(t *testing.T) {
	for _, s := range allScenarios(0.01) {
		for _, d := range s.data {
			script, err := d.script()
			require.NoError(t, err, s.name)
			require.Contains(t, script, "CREATE TABLE "+d.tableNames()[0]+" ", s.name)
		}
	}
}

func TestPercentile(t *testing.T) {
	values := make([]float64, 200)
	for i := range values {
		values[i] = float64(200 - i)
	}
	require.Equal(t, 198.0, percentile(values, 99))
	require.Equal(t, 2.0, percentile([]float64{3, 1, 2}, 50))
}
