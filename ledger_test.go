package steady_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

type ledgerFault int

const (
	ledgerResetBeforeCommit ledgerFault = iota
	ledgerResetAfterCommit
	ledgerConnectionDies // after the commit, with every other stream on it
	ledgerResponseLost
	ledgerGoAway // HTTP/2's answer to Connection: close
	ledgerGoAwayThenDies
	ledgerCommitsLate // after the attempt has timed out
	ledgerGatewayTimeout
	ledgerRefusedDial
	ledgerFaults
)

const ledgerAttemptTimeout = time.Second

// A ledger is a server that books each POST, honours Idempotency-Key, and fails at random.
type ledger struct {
	mu      sync.Mutex
	random  *rand.Rand // for dials
	seed    uint64
	arrived map[int]int // by entry
	applied map[int]int
	done    map[string]bool // by key; false while it runs
	faults  [ledgerFaults]int
	busy    int // 409s
	conns   []net.Conn
}

func (l *ledger) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) base(server *httptestutil.Server) *http.Transport {
	base := server.Transport()
	dial := base.DialContext
	base.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		l.locked(func() {
			if l.random.IntN(4) == 0 {
				l.faults[ledgerRefusedDial]++
				err = errDialRefused
			}
		})
		if err == nil {
			if conn, err = dial(ctx, network, address); err == nil {
				l.locked(func() { l.conns = append(l.conns, conn) })
			}
		}
		return conn, err
	}
	return base
}

func (l *ledger) killConnections() {
	l.locked(func() {
		for _, conn := range l.conns {
			conn.Close()
		}
		l.conns = nil
	})
}

func (l *ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	entry, _ := strconv.Atoi(string(body))
	key := r.Header.Get("Idempotency-Key")

	var fault ledgerFault
	var seen, done bool
	l.locked(func() {
		l.arrived[entry]++
		// The same arrival of the same entry meets the same fault on every run.
		fault = ledgerFault(rand.New(rand.NewPCG(l.seed, uint64(entry<<8+l.arrived[entry]))).IntN(50))
		if fault < ledgerRefusedDial {
			l.faults[fault]++
		}
		if done, seen = l.done[key]; seen && !done {
			l.busy++
		} else if !seen && key != "" && fault != ledgerResetBeforeCommit {
			l.done[key] = false
		}
	})
	switch {
	case fault == ledgerResetBeforeCommit:
		panic(http.ErrAbortHandler)
	case seen && !done:
		w.WriteHeader(http.StatusConflict)
		return
	case !seen:
		if fault == ledgerCommitsLate {
			time.Sleep(ledgerAttemptTimeout * 3 / 2)
		}
		l.locked(func() {
			if l.applied[entry]++; key != "" {
				l.done[key] = true
			}
		})
	}

	status := http.StatusCreated
	switch fault {
	case ledgerResetAfterCommit:
		panic(http.ErrAbortHandler)
	case ledgerConnectionDies:
		l.killConnections()
	case ledgerResponseLost:
		<-r.Context().Done()
	case ledgerGoAway:
		w.Header().Set("Connection", "close")
	case ledgerGoAwayThenDies:
		w.Header().Set("Connection", "close")
		time.AfterFunc(time.Millisecond, l.killConnections)
	case ledgerGatewayTimeout:
		status = http.StatusGatewayTimeout
	default:
	}
	w.WriteHeader(status)
}

// The three steps share 10,000 writes on each protocol.
func TestLedger(t *testing.T) {
	for step, writes := range map[steady.Writes]int{steady.WritesNever: 2000, steady.WritesUnsent: 4000, steady.WritesIdempotent: 4000} {
		t.Run(step.String(), func(t *testing.T) {
			t.Parallel()
			onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
				l, outcomes := runLedger(t, server, step, writes)
				var acknowledged, recovered, knownUnsent int
				for entry, o := range outcomes {
					require.LessOrEqual(t, l.applied[entry], 1, "entry %d was applied twice:\n%v", entry, o.report)
					if step < steady.WritesIdempotent {
						require.LessOrEqual(t, l.arrived[entry], 1, "entry %d arrived twice:\n%v", entry, o.report)
					}
					if !o.report.MayHaveArrived {
						knownUnsent++
						require.Zero(t, l.arrived[entry], "entry %d arrived after all:\n%v", entry, o.report)
					}
					if o.status == http.StatusCreated {
						acknowledged++
						recovered += min(1, o.report.Attempts-1)
						require.Equal(t, 1, l.applied[entry], "entry %d was acknowledged:\n%v", entry, o.report)
					}
				}
				t.Logf("%d writes: %d acknowledged, %d of them on a retry; %d known not to have arrived", writes, acknowledged, recovered, knownUnsent)

				assert.NotContains(t, l.faults, 0, "every fault occurs")
				switch step {
				case steady.WritesNever:
					assert.Zero(t, recovered)
					assert.Positive(t, knownUnsent)
				case steady.WritesUnsent:
					assert.Positive(t, recovered)
				default:
					assert.Positive(t, l.busy)
					assert.Greater(t, acknowledged, writes*99/100)
				}
			})
		})
	}
}

// Without this, the ledger might be blind to what it is there to find.
func TestLedgerCatchesWritesThatAreAlwaysRepeated(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		l, _ := runLedger(t, server, steady.WritesAlways, 100)
		twice := 0
		for _, times := range l.applied {
			twice += min(1, times-1)
		}
		assert.Positive(t, twice)
	})
}

type ledgerOutcome struct {
	status int
	report steady.Report
}

func runLedger(t *testing.T, server *httptestutil.Server, step steady.Writes, writes int) (*ledger, []ledgerOutcome) {
	const seed, workers = 6, 4
	l := &ledger{
		seed: seed, random: rand.New(rand.NewPCG(seed, 0)),
		arrived: map[int]int{}, applied: map[int]int{}, done: map[string]bool{},
	}
	server.Script(l)
	client, _ := newClient(t, l.base(server), writesAt(step), func(o *steady.Options) {
		o.AttemptTimeout, o.Retry.MaxRetries = ledgerAttemptTimeout, 6
		o.Retry.GenerateIdempotencyKey = step == steady.WritesIdempotent
		o.Breaker.FailureRatio = 0 // every write is to be tried
	})
	outcomes := make([]ledgerOutcome, writes)
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for entry := worker; entry < writes; entry += workers {
				ctx := steady.PerRequest(t.Context(), steady.RequestOptions{Report: &outcomes[entry].report})
				outcomes[entry].status = send(client, newRequest(ctx, http.MethodPost, server.URL, strings.NewReader(strconv.Itoa(entry)))).status
				time.Sleep(time.Duration(entry%3) * time.Millisecond)
			}
		})
	}
	wg.Wait()
	time.Sleep(time.Minute) // for late commits
	server.Close()
	return l, outcomes
}
