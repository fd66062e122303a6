package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReinitUploadsNoDataAndGlueAnswersThroughout(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop().createItems("items", 10000)).onAWS().scaledDown()
		l.run("init")
		src.changeShop()
		src.run(churn(newRandom(t), "items", 10000))
		l.sync()
		files, orders := l.currentFiles(), l.rows("orders")

		stopReading := repeat(t, 20*time.Millisecond, func(context.Context) error {
			got, err := l.rowsThroughGlue("orders", time.Time{})
			assert.NoError(t, err)
			assert.Equal(t, orders, got)
			return nil
		})
		uploaded := l.newObjects("/data/", func() {
			l.run("teardown")
			l.loseState()
			l.run("init")
		})
		stopReading()
		require.Empty(t, uploaded)
		require.Equal(t, files, l.currentFiles())
		l.requireExact()
	})
}

func TestHistoryAndALostStateFolderDoNotShowInTheFiles(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		random := newRandom(t)
		l := newLake(src.createItems("items", 10000)).scaledDown()
		l.run("init")
		for round := range 4 {
			src.run(churn(random, "items", 10000))
			// Whole parts vanish, and others grow until they split.
			src.runf("DELETE FROM items WHERE id BETWEEN %d AND %d;", round*2000, round*2000+1500)
			src.addItems("items", 100000*(round+1), 3000)
			if round%2 == 0 {
				l.loseState()
			}
			l.sync()
		}
		require.Greater(t, len(l.currentFiles()), 1, "the table should have several parts")
		l.requireFilesOfFreshSnapshot()
	})
}
