// Bench measures the lakefeed binary against throwaway servers. Each figure stands beside a floor or a peer of the
// same run, and an export with the wrong number of rows yields none.
//
//	go run ./internal/bench -suite headline,mysql -out bench.json
//	go run ./internal/bench -data /var/tmp/bench -load          # load once, for later runs with the same -data
//	go run ./internal/bench -data /var/tmp/bench -run 'postgres/uuid' -profile /tmp/profiles
//	go run ./internal/bench -out bench.json -report -plot ratios.svg
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

type options struct {
	suites, filter          string
	scale                   scale
	rounds                  int
	timeout, idle           time.Duration
	binary, data, profiles  string
	out, plot               string
	list, loadOnly, reports bool
	localOnly               bool
}

// scale multiplies every count of rows, changes and tables.
type scale float64

func (s scale) of(n int) int { return max(1, int(float64(n)*float64(s))) }

// scenario is a group of cases that share their set-up. Its name begins with its suite.
type scenario struct {
	name string
	// data is loaded before any scenario runs.
	data []dataset
	// rounds is how often each case runs. The fastest round counts, for floors and lakefeed alike.
	rounds int
	run    func(*trial)
}

func main() {
	var o options
	flag.StringVar(&o.suites, "suite", "headline,mysql,large,tables,shapes,tenfold", "the `suites` to run")
	flag.StringVar(&o.filter, "run", "", "run only the scenarios that match this `regexp`")
	flag.BoolVar(&o.list, "list", false, "list the scenarios")
	flag.BoolVar(&o.localOnly, "local", false, "run the shapes without their S3 half")
	flag.Float64Var((*float64)(&o.scale), "scale", 1, "multiply the data by this `factor`")
	flag.IntVar(&o.rounds, "rounds", 0, "take the best of `n` rounds (default 3 for short cases, else 1)")
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "fail a measured command after this long")
	flag.DurationVar(&o.idle, "idle", 20*time.Second, "the idle spell whose requests are scaled to an hour")
	flag.StringVar(&o.binary, "binary", "", "measure this `file` instead of building lakefeed")
	flag.StringVar(&o.data, "data", "", "keep the databases in this `folder` between runs")
	flag.BoolVar(&o.loadOnly, "load", false, "only load the scenarios' data into -data")
	flag.StringVar(&o.profiles, "profile", "", "write a CPU profile of each command into this `folder`")
	flag.StringVar(&o.out, "out", "", "merge the results into this JSON `file`")
	flag.BoolVar(&o.reports, "report", false, "run nothing, and print the results of -out as Markdown")
	flag.StringVar(&o.plot, "plot", "", "with -report, the SVG `file` for the plot (default: beside -out)")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
	switch {
	case flag.NArg() > 0 || o.scale <= 0 || o.rounds < 0:
		return errors.New("bench takes only flags, with -scale and -rounds above 0")
	case o.loadOnly && o.data == "":
		return errors.New("-load needs -data")
	case o.reports:
		return report(o.out, cmp.Or(o.plot, strings.TrimSuffix(o.out, ".json")+".svg"))
	}
	scenarios, err := choose(o)
	if err != nil {
		return err
	}
	if o.list {
		for _, s := range scenarios {
			fmt.Println(s.name)
		}
		return nil
	}
	results, err := readResults(o.out)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	b := &bench{options: o, results: results, table: markdown{to: os.Stdout}}
	defer b.close()
	if err := b.setUp(scenarios); err != nil || o.loadOnly {
		return err
	}
	for _, s := range scenarios {
		b.try(s)
	}
	if b.failed > 0 {
		return fmt.Errorf("%d cases failed", b.failed)
	}
	return nil
}

func allScenarios(s scale) []scenario {
	return slices.Concat(headlineSuite(s), mysqlSuite(s), largeSuite(s), tablesSuite(s),
		shapesSuite(usualShapes, s), shapesSuite(tenfoldShapes, 10*s))
}

func suiteOf(scenario string) string {
	suite, _, _ := strings.Cut(scenario, "/")
	return suite
}

func choose(o options) ([]scenario, error) {
	filter, err := regexp.Compile(o.filter)
	if err != nil {
		return nil, err
	}
	all, suites := allScenarios(o.scale), strings.Split(o.suites, ",")
	for _, suite := range suites {
		if !slices.ContainsFunc(all, func(s scenario) bool { return suiteOf(s.name) == suite }) {
			return nil, fmt.Errorf("there is no suite %q; see -help", suite)
		}
	}
	chosen := slices.DeleteFunc(all, func(s scenario) bool {
		return !slices.Contains(suites, suiteOf(s.name)) || !filter.MatchString(s.name)
	})
	if len(chosen) == 0 {
		return nil, errors.New("no scenario matches; see -list")
	}
	return chosen, nil
}
