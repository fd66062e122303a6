// Package position writes and compares the three notations of a point in the binlog:
//
//	binlog.000042:1337              a file and an offset
//	<uuid>:1-9:12,<uuid>:tag:1-3    a MySQL GTID set, sorted, with one source and tag an entry
//	0-1-100,1-2-7                   MariaDB's last GTID of each domain
//
// A transaction is located in the same notation by its own GTID or the end of its first event, so one comparison
// serves for both. Comparisons work on the text and allocate nothing.
package position

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/lakefeed/lakefeed/manifest"
)

// Position is a point in one of the notations.
type Position = manifest.Position

// Start is the empty GTID set.
const Start Position = "start"

// File is an offset in a binlog file.
type File struct {
	Name   string
	Offset uint64
}

// Position writes the notation.
func (f File) Position() Position {
	text := append(append(make([]byte, 0, 64), f.Name...), ':')
	return Position(strconv.AppendUint(text, f.Offset, 10))
}

// Compare orders two offsets of one server.
func (f File) Compare(other File) int {
	return cmp.Or(cmp.Compare(f.number(), other.number()), cmp.Compare(f.Offset, other.Offset))
}

func (f File) number() uint64 { return number(f.Name[strings.LastIndexByte(f.Name, '.')+1:]) }

// AsFile reads a position in the file notation.
func AsFile(p Position) (_ File, ok bool) {
	colon := strings.LastIndexByte(string(p), ':')
	if colon < 0 || !strings.Contains(string(p), ".") {
		return File{}, false
	}
	return File{Name: string(p[:colon]), Offset: number(string(p[colon+1:]))}, true
}

func number(digits string) (n uint64) {
	for i := range len(digits) {
		n = n*10 + uint64(digits[i]-'0')
	}
	return n
}

var fileSyntax = regexp.MustCompile(`^[^/]+\.\d{6,10}:\d{1,18}$`)

// Parse brings a position from a server or a person into normal form.
func Parse(text string, mariaDB bool) (Position, error) {
	if text = strings.TrimSpace(text); fileSyntax.MatchString(text) {
		return Position(text), nil
	}
	set, err := ParseSet(Position(text), mariaDB)
	if err != nil {
		return "", fmt.Errorf("%q is neither a GTID set of this kind of server nor a file and offset", text)
	}
	return set.Position(), nil
}

// Reached reports whether at holds all that target does. Positions in different notations reach nothing.
func Reached(at, target Position) bool {
	if target == Start || target == "" || at == target {
		return true
	}
	atFile, atIsFile := AsFile(at)
	if targetFile, ok := AsFile(target); ok || atIsFile {
		return ok && atIsFile && atFile.Compare(targetFile) >= 0
	}
	if !strings.Contains(string(target), ":") {
		return domainsReached(string(at), string(target))
	}
	rest := string(at)
	for entry := range strings.SplitSeq(string(target), ",") {
		source, wanted := splitEntry(entry)
		var atSource, held string
		for atSource != source {
			if rest == "" {
				return false
			}
			entry, rest, _ = strings.Cut(rest, ",")
			atSource, held = splitEntry(entry)
		}
		if !intervalsHold(held, wanted) {
			return false
		}
	}
	return true
}

// splitEntry parts a UUID with its tag, which never starts with a digit, from the intervals.
func splitEntry(entry string) (source, intervals string) {
	source, intervals, _ = strings.Cut(entry, ":")
	if intervals != "" && intervals[0] > '9' {
		tag, rest, _ := strings.Cut(intervals, ":")
		return entry[:len(source)+1+len(tag)], rest
	}
	return source, intervals
}

func intervalsHold(held, wanted string) bool {
	var have interval
	for wanted != "" {
		var want interval
		want, wanted = cutInterval(wanted)
		for have.last < want.last && held != "" {
			have, held = cutInterval(held)
		}
		if want.first < have.first || want.last > have.last {
			return false
		}
	}
	return true
}

func cutInterval(text string) (_ interval, rest string) {
	text, rest, _ = strings.Cut(text, ":")
	first, last, _ := strings.Cut(text, "-")
	return interval{number(first), number(cmp.Or(last, first))}, rest
}

func domainsReached(at, target string) bool {
	for entry := range strings.SplitSeq(target, ",") {
		domain, sequence := splitDomain(entry)
		reached := false
		for held := range strings.SplitSeq(at, ",") {
			heldDomain, heldSequence := splitDomain(held)
			reached = reached || heldDomain == domain && heldSequence >= sequence
		}
		if !reached {
			return false
		}
	}
	return true
}

func splitDomain(gtid string) (domain string, sequence uint64) {
	domain, _, _ = strings.Cut(gtid, "-")
	return domain, number(gtid[strings.LastIndexByte(gtid, '-')+1:])
}
