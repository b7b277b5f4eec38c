package strategies

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// A Report tells what happened to a call. Ask for one with [RequestOptions], and
// read it once the call has returned. It covers every redirect hop up to the
// response headers; the next call with the same context overwrites it.
type Report struct {
	Outcome  Outcome
	Attempts int           // hedges and redirects included
	Waited   time.Duration // for retries, permits and tokens
	Stopped  Reason        // why a transient failure was not retried; empty if there was none

	// MayHaveArrived is false only if no attempt can have reached a server, so
	// that a write that failed is known to have had no effect.
	MayHaveArrived bool

	Events []Event // everything, in order
}

// String lists the events, one on a line.
func (r Report) String() string {
	var lines []string
	for _, e := range r.Events {
		line := string(e.Kind)
		if e.Kind == EventAttempt {
			line += fmt.Sprint(" ", e.Attempt)
		}
		var details []string
		for _, detail := range []string{string(e.Outcome), string(e.Reason), string(e.To)} {
			if detail != "" && detail != string(ReasonStatus) {
				details = append(details, detail)
			}
		}
		if e.Status != 0 {
			details = append(details, fmt.Sprint("status ", e.Status))
		}
		if e.Duration > 0 {
			details = append(details, e.Duration.Round(time.Microsecond).String())
		}
		if len(details) > 0 {
			line += ": " + strings.Join(details, ", ")
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// A reportLog collects the events of one call, from all its branches.
type reportLog struct {
	mu     sync.Mutex
	events []Event
	spared time.Duration // of the waits that the events announce
	sealed bool          // hedges that lost may still have something to say
}

func (l *reportLog) add(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sealed {
		l.events = append(l.events, e)
	}
}

// cutShort notes that a wait ended early, by so much.
func (l *reportLog) cutShort(by time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spared += by
}

func (l *reportLog) seal() (events []Event, spared time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed = true
	return l.events, l.spared
}

// A reportTarget guards the caller's Report, since calls can share a context.
type reportTarget struct {
	mu     sync.Mutex
	report *Report
}

func (t *reportTarget) write(log *reportLog, arrived, redirected bool) {
	events, spared := log.seal()
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.report
	if !redirected {
		*r = Report{}
	}
	r.Events = append(r.Events, events...)
	r.Waited -= spared
	r.MayHaveArrived = r.MayHaveArrived || arrived
	for _, e := range events {
		switch e.Kind {
		case EventRetry, EventWait:
			r.Waited += e.Duration
		case EventRetryWithheld:
			r.Stopped = e.Reason
		case EventDone:
			r.Outcome = e.Outcome
			r.Attempts += e.Attempt
		default:
		}
	}
}
