package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
)

const day = 24 * time.Hour

// Each reader here gives its fallback for a value that is absent or empty, and reads a quoted value like a plain one.

func (v value) scalar(quote quoter) string {
	if !v.present() {
		return ""
	}
	if v.node.Kind != yaml.ScalarNode {
		v.reject("must be a single value", "quotes around it, if it holds brackets or braces")
		return ""
	}
	return v.expand(quote)
}

func (v value) text(fallback string) string {
	if text := strings.TrimSpace(v.scalar(verbatim)); text != "" {
		return text
	}
	return fallback
}

// name is text that must not be empty.
func (v value) name() string {
	text := v.text("")
	if text == "" {
		v.reject("has an empty entry", "give it a value, or remove it")
	}
	return text
}

func (v value) names() (names []string) {
	if v.present() && v.node.Kind == yaml.ScalarNode {
		text := v.text("")
		if text == "" {
			return nil
		}
		if strings.Contains(text, ",") {
			v.reject("must be a list", "[first, second]")
		}
	}
	for _, item := range v.items() {
		names = append(names, item.name())
	}
	return names
}

// matching is text of a required form.
func (v value) matching(form *regexp.Regexp, want string) string {
	text := v.text("")
	if text != "" && !form.MatchString(text) {
		v.invalid(want)
	}
	return text
}

func (v value) invalid(want string) { v.reject("cannot be "+v.shown(), want) }

func (v value) choice(fallback string, choices ...string) string {
	text := strings.ToLower(v.text(""))
	if text == "" {
		return fallback
	}
	if !slices.Contains(choices, text) {
		v.reject("cannot be "+v.shown()+didYouMean(text, choices), strings.Join(choices, " or "))
	}
	return text
}

// decision is a choice that has no default.
func (v value) decision(choices ...string) string {
	text := v.choice("", choices...)
	if text == "" {
		v.reject("has no value", strings.Join(choices, " or "))
	}
	return text
}

func (v value) flag(fallback bool) bool {
	switch strings.ToLower(v.text("")) {
	case "":
		return fallback
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		v.invalid("true or false")
	}
	return false
}

func (v value) number(fallback, least, most int64) int64 {
	text := v.text("")
	if text == "" {
		return fallback
	}
	// 30.0 is what some tools write for 30, but 30.000 may mean thirty thousand.
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.ReplaceAll(text, "_", ""), ".0"), 10, 64)
	if err != nil || n < least || n > most {
		v.invalid(fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return n
}

func (v value) seconds(fallback time.Duration) time.Duration {
	const year = int64(365 * day / time.Second)
	return time.Duration(v.number(int64(fallback/time.Second), 1, year)) * time.Second
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(?:ays?)?(\d.*)?$`)

func (v value) duration(fallback, least time.Duration) time.Duration {
	text := strings.ReplaceAll(v.text(""), " ", "")
	if text == "" {
		return fallback
	}
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ := strconv.Atoi(match[1]) // at most five digits
		text = strconv.Itoa(24*days) + "h" + match[2]
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < least {
		v.invalid(fmt.Sprintf("a time with its unit, such as 30s, 5m, 2h or 7d, of at least %s", least))
	}
	return d
}

func (v value) size(fallback, least int64) int64 {
	text := v.text("")
	if text == "" {
		return fallback
	}
	// The parser drops commas, and would read 1,5GiB as 15GiB.
	n, err := humanize.ParseBytes(text)
	if err != nil || strings.Contains(text, ",") || n < uint64(least) || n > math.MaxInt64/2 {
		v.invalid(fmt.Sprintf("a size such as 512MiB or 2GiB, of at least %s", humanize.IBytes(uint64(least))))
	}
	return int64(n)
}
