package position

import (
	"math/rand/v2"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
)

const first, second = "3e11fa47-71ca-11e1-9e33-c80aa9429562", "a0000000-71ca-11e1-9e33-c80aa9429562"

func TestGTIDSetsCompareAsTheLibrarysDo(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	sources := []string{first, first + ":tag", first + ":_t2", second}
	build := func(size int) (Position, mysql.GTIDSet) {
		set := new(Set)
		model, _ := mysql.ParseMysqlGTIDSet("")
		for range size {
			if gtid := (GTID{Source: sources[random.IntN(len(sources))], Number: 1 + random.Uint64N(11)}); !set.Has(gtid) {
				set.Add(gtid)
				require.NoError(t, model.Update(string(set.Locate(gtid))))
			}
		}
		normal, err := Parse(model.String(), false)
		require.NoError(t, err)
		require.Equal(t, normal, set.Position())
		return normal, model
	}
	for range 2000 {
		at, atModel := build(random.IntN(120))
		target, targetModel := build(random.IntN(6))
		require.Equal(t, atModel.Contain(targetModel), Reached(at, target), "%s %s", at, target)
	}
}

func TestOtherNotations(t *testing.T) {
	for _, c := range []struct {
		at, target Position
		want       bool
	}{
		{"bin.log.1000000:4", "bin.log.999999:500", true}, {"b.000001:99", "b.000001:100", false}, {"b.000001:99", first + ":1", false},
		{"0-1-10,12-2-5", "12-3-5", true}, {"0-1-10,12-2-5", "1-2-5", false}, {"0-1-9", "0-1-10", false}, {Start, "0-1-1", false}, {"0-1-1", Start, true},
	} {
		require.Equal(t, c.want, Reached(c.at, c.target), "%+v", c)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(first+":1-5:tag:7,\n"+second+":3", false)
	f.Add("0-1-5,1-2-3", true)
	f.Add("binlog.000001:4", false)
	f.Fuzz(func(t *testing.T, text string, mariaDB bool) {
		Reached(Position(text), Position(text[len(text)/2:]))
		if normal, err := Parse(text, mariaDB); err == nil {
			again, err := Parse(string(normal), mariaDB)
			require.NoError(t, err)
			require.Equal(t, normal, again)
		}
	})
}
