package position

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// GTID names a transaction.
type GTID struct {
	// Source is a UUID with its tag, or a MariaDB domain.
	Source string
	// Server is set for MariaDB.
	Server uint32
	Number uint64
}

// Set is a position in a GTID notation that transactions are added to.
type Set struct {
	mariaDB bool
	entries []entry
	text    []byte
}

type entry struct {
	source    string
	server    uint32
	intervals []interval
}

type interval struct{ first, last uint64 }

// ParseSet reads a GTID set in any of the server's spellings.
func ParseSet(p Position, mariaDB bool) (*Set, error) {
	s := &Set{mariaDB: mariaDB}
	if p == Start || p == "" {
		return s, nil
	}
	if mariaDB {
		for text := range strings.SplitSeq(string(p), ",") {
			gtid, err := mysql.ParseMariadbGTID(strings.TrimSpace(text))
			if err != nil {
				return nil, err
			}
			s.Add(GTID{strconv.FormatUint(uint64(gtid.DomainID), 10), gtid.ServerID, gtid.SequenceNumber})
		}
		return s, nil
	}
	parsed, err := mysql.ParseMysqlGTIDSet(string(p))
	if err != nil {
		return nil, err
	}
	for id, tags := range *parsed.(*mysql.MysqlGTIDSet) {
		for tag, intervals := range tags {
			e := s.entry(strings.TrimSuffix(id.String()+":"+tag.String(), ":"))
			for _, in := range intervals {
				e.intervals = append(e.intervals, interval{uint64(in.Start), uint64(in.Stop - 1)})
			}
		}
	}
	return s, nil
}

func (s *Set) find(source string) (int, bool) {
	return slices.BinarySearchFunc(s.entries, source, func(e entry, source string) int { return strings.Compare(e.source, source) })
}

func (s *Set) entry(source string) *entry {
	i, found := s.find(source)
	if !found {
		s.entries = slices.Insert(s.entries, i, entry{source: source})
	}
	return &s.entries[i]
}

// Has reports whether the set holds a transaction.
func (s *Set) Has(gtid GTID) bool {
	i, found := s.find(gtid.Source)
	return found && slices.ContainsFunc(s.entries[i].intervals, func(in interval) bool {
		return in.first <= gtid.Number && gtid.Number <= in.last
	})
}

// SharesSource reports whether both sets have transactions of one origin.
func (s *Set) SharesSource(other *Set) bool {
	return slices.ContainsFunc(s.entries, func(e entry) bool {
		i, found := other.find(e.source)
		return found && other.entries[i].server == e.server
	})
}

// Add adds a transaction that the set does not have.
func (s *Set) Add(gtid GTID) {
	e, n := s.entry(gtid.Source), gtid.Number
	if s.mariaDB {
		e.server, e.intervals = gtid.Server, append(e.intervals[:0], interval{0, n})
		return
	}
	i := len(e.intervals)
	for i > 0 && e.intervals[i-1].first > n {
		i--
	}
	if i > 0 && e.intervals[i-1].last+1 == n {
		i--
		e.intervals[i].last = n
	} else {
		e.intervals = slices.Insert(e.intervals, i, interval{n, n})
	}
	if i+1 < len(e.intervals) && e.intervals[i+1].first == n+1 {
		e.intervals[i].last = e.intervals[i+1].last
		e.intervals = slices.Delete(e.intervals, i+1, i+2)
	}
}

// Position writes the set in normal form.
func (s *Set) Position() Position {
	if len(s.entries) == 0 {
		return Start
	}
	s.text = s.text[:0]
	for _, e := range s.entries {
		s.write(e)
		s.text = append(s.text, ',')
	}
	return Position(s.text[:len(s.text)-1])
}

// Locate writes the position of one transaction.
func (s *Set) Locate(gtid GTID) Position {
	s.text = s.text[:0]
	s.write(entry{gtid.Source, gtid.Server, []interval{{gtid.Number, gtid.Number}}})
	return Position(s.text)
}

func (s *Set) write(e entry) {
	s.text = append(s.text, e.source...)
	for _, in := range e.intervals {
		if s.mariaDB {
			s.writeNumber('-', uint64(e.server))
		} else {
			s.writeNumber(':', in.first)
		}
		if s.mariaDB || in.last != in.first {
			s.writeNumber('-', in.last)
		}
	}
}

func (s *Set) writeNumber(separator byte, n uint64) {
	s.text = strconv.AppendUint(append(s.text, separator), n, 10)
}
