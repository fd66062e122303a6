package exporter

import (
	"sync"
)

// mailbox carries news from other goroutines to the session.
type mailbox struct {
	mu sync.Mutex
	letters
}

type letters struct {
	requests []*task
	// damaged has the tables whose files are missing or corrupt, and staleMetadata those that lack only metadata.
	damaged       map[string]error
	staleMetadata []string
	// drifted is set when the source's tables look different.
	drifted bool
}

func (s *session) post(add func(*letters)) {
	s.mail.mu.Lock()
	defer s.mail.mu.Unlock()
	add(&s.mail.letters)
	s.wake.raise()
}

func (s *session) postDamage(table string, cause error) {
	s.post(func(l *letters) {
		if l.damaged == nil {
			l.damaged = map[string]error{}
		}
		l.damaged[table] = cause
	})
}

func (m *mailbox) waiting() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.requests)+len(m.damaged)+len(m.staleMetadata) > 0 || m.drifted
}

func (m *mailbox) damageWaiting() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.damaged) > 0
}

func (m *mailbox) take() letters {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.letters
	m.letters = letters{}
	return taken
}
