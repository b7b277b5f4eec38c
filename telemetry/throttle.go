package telemetry

import (
	"sync"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

const (
	quietPeriod = 30 * time.Second
	// maxTopics bounds both memory and the lines of one period. Past it, hosts
	// share topics, of which there are only as many as kinds and reasons.
	maxTopics = 100
)

// A topic is what makes log lines repeats of each other.
type topic struct {
	key    string // empty if the topic is shared
	kind   strategies.EventKind
	reason strategies.Reason
	to     strategies.State
}

func (t topic) shared() topic {
	t.key = ""
	return t
}

type silence struct {
	until      time.Time
	suppressed int
}

// A throttle lets one line for each topic through in each quiet period.
type throttle struct {
	mu        sync.Mutex
	topics    map[topic]silence
	nextSweep time.Time
}

// allow reports whether to log an event, and how many like it were suppressed since the last.
func (t *throttle) allow(e *steady.Event, now time.Time) (suppressed int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	subject := topic{key: e.Key, kind: e.Kind, reason: e.Reason, to: e.To}
	if _, known := t.topics[subject]; !known && !t.makeRoom(now) {
		subject = subject.shared()
	}

	s := t.topics[subject]
	// What somebody did by hand is news each time, unless it was done to very many hosts.
	manual := subject.key != "" && (e.To == strategies.StateIsolated || e.From == strategies.StateIsolated)
	if now.Before(s.until) && !manual {
		s.suppressed++
		t.topics[subject] = s
		return 0, false
	}
	t.topics[subject] = silence{until: now.Add(quietPeriod)}
	if e.To == strategies.StateOpen {
		t.expectClosing(subject)
	}
	return s.suppressed, true
}

// expectClosing lets the end of an outage through, since its start was.
func (t *throttle) expectClosing(opening topic) {
	closing := opening
	closing.to = strategies.StateClosed
	t.topics[closing] = silence{suppressed: t.topics[closing].suppressed}
}

// makeRoom reports whether there is room for one more topic, after dropping those that have run out.
func (t *throttle) makeRoom(now time.Time) bool {
	if t.topics == nil {
		t.topics = map[topic]silence{}
	}
	if len(t.topics) >= maxTopics && !now.Before(t.nextSweep) {
		t.nextSweep = now.Add(time.Second)
		for subject, s := range t.topics {
			if subject.key != "" && !now.Before(s.until) && !t.awaited(subject, now) {
				delete(t.topics, subject)
				t.carryOver(subject.shared(), s.suppressed)
			}
		}
	}
	return len(t.topics) < maxTopics
}

// awaited reports whether subject is the closing of a breaker that was lately logged as open.
func (t *throttle) awaited(subject topic, now time.Time) bool {
	opening := subject
	opening.to = strategies.StateOpen
	return subject.to == strategies.StateClosed && now.Before(t.topics[opening].until)
}

func (t *throttle) carryOver(to topic, suppressed int) {
	if suppressed > 0 {
		s := t.topics[to]
		s.suppressed += suppressed
		t.topics[to] = s
	}
}
