package table

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/internal/clock"
)

// A fixture is a table whose values are their own worth.
type fixture struct {
	*Table[Worth]
	limit int
	now   clock.Instant
}

func newFixture(limit int) *fixture {
	return &fixture{Table: New(func(*Worth) {}, func(w *Worth) Worth { return *w }), limit: limit}
}

func (f *fixture) hold(key string) (*Entry[Worth], bool) {
	f.now = f.now.Add(time.Second)
	return f.Acquire([]byte(key), f.limit, f.now)
}

func (f *fixture) visit(key string, worth Worth) {
	e, _ := f.hold(key)
	e.Value = worth
	e.Release()
}

func (f *fixture) keys() string {
	var keys []string
	for _, e := range f.All() {
		keys = append(keys, e.Key)
	}
	return strings.Join(keys, " ")
}

func TestEvictionOrder(t *testing.T) {
	f := newFixture(6)
	f.hold("busy")
	f.visit("pinned", Pinned)
	f.visit("high1", High)
	f.visit("high2", High)
	f.visit("low1", Low)
	f.visit("low2", Low)
	f.visit("low1", Low)
	for i, want := range []string{
		"busy pinned high1 high2 low1 0",
		"busy pinned high1 high2 0 1",
		"busy pinned high2 0 1 2",
		"busy pinned 0 1 2 3",
	} {
		f.hold(fmt.Sprint(i))
		require.Equal(t, want, f.keys())
	}

	first, kept := f.hold("extra")
	assert.False(t, kept)
	second, _ := f.hold("extra")
	assert.NotSame(t, first, second)
	assert.Equal(t, "busy pinned 0 1 2 3", f.keys())
}

func TestGrowthKeepsEveryEntryAndALowerLimitShrinks(t *testing.T) {
	f := newFixture(0)
	for range 2 {
		for i := range 1000 {
			f.visit(fmt.Sprint(i), Low)
		}
	}
	assert.Len(t, f.All(), 1000)
	f.limit = 10
	f.visit("new", Low)
	assert.LessOrEqual(t, len(f.All()), 10)
	assert.True(t, strings.HasSuffix(f.keys(), "999 new"), f.keys())
}

func TestFindingAKeyDoesNotAllocate(t *testing.T) {
	f, key := newFixture(0), []byte("key")
	assert.Zero(t, testing.AllocsPerRun(100, func() { f.Acquire(key, 0, 0) }))
}

func TestUsersOfAKeyShareOneEntryWhileOthersAreEvicted(t *testing.T) {
	const limit, keys = 8, 24
	table := New(func(w *Worth) { *w = High }, func(w *Worth) Worth { return *w })
	var misses atomic.Int64
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for i := range 3000 {
				key := fmt.Append(nil, i*(worker+1)%keys)
				held, kept := table.Acquire(key, limit, clock.Now())
				again, _ := table.Acquire(key, limit, clock.Now())
				if !kept || held != again || held.Key != string(key) || held.Value != High || len(table.All()) > limit {
					misses.Add(1)
				}
				held.Release()
				again.Release()
			}
		})
	}
	workers.Wait()
	assert.Zero(t, misses.Load())
	for _, e := range table.All() {
		assert.Zero(t, e.users.Load(), e.Key)
	}
}
