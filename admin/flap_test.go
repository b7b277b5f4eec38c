package admin_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/admin"
)

// A load is steady traffic to hostA.
type load struct {
	gap       time.Duration
	impatient bool // every third caller gives up
}

// run sends traffic for a while, whenever when says so.
func (l load) run(d *dependency, length time.Duration, when func() bool) {
	var calls sync.WaitGroup
	for i := range int(length / l.gap) {
		if when() {
			calls.Go(func() {
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				if l.impatient && i%3 == 0 {
					defer time.AfterFunc(700*time.Millisecond, cancel).Stop()
				}
				d.call(ctx, hostA)
			})
		}
		time.Sleep(l.gap)
	}
	calls.Wait()
}

// outage is long enough for a breaker to open, and then to cycle for longer than the quiet period.
func (l load) outage() time.Duration { return 50*time.Second + 30*l.gap }

func always() bool { return true }

// watch checks health ten times a second while during runs, and returns each change.
func watch(health *admin.Health, during func()) (changes []admin.Status) {
	changes = []admin.Status{health.Check()}
	done := make(chan struct{})
	go func() { defer close(done); during() }()
	for {
		synctest.Wait()
		changes = slices.Compact(append(changes, health.Check()))
		select {
		case <-done:
			return changes
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func eachOutage(t *testing.T, test func(*testing.T, behaviour, load)) {
	for _, how := range []behaviour{fails, hangs} {
		for _, l := range []load{{gap: 10 * time.Millisecond}, {gap: time.Second}, {gap: 4 * time.Second}, {10 * time.Millisecond, true}, {4 * time.Second, true}} {
			t.Run(fmt.Sprintf("%s, %+v", how, l), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { test(t, how, l) })
			})
		}
	}
}

func (l load) String() string { return fmt.Sprint("a call every ", l.gap, ", impatient ", l.impatient) }

func TestHealthHoldsStillInAnOutage(t *testing.T) {
	eachOutage(t, func(t *testing.T, how behaviour, l load) {
		d := newDependency(t, "")
		health := newHealth(t, sourceOf(d))
		d.set(how, hostA)
		changes := watch(health, func() { l.run(d, l.outage(), always) })
		assert.Greater(t, d.Breakers().List()[0].Probes, 2, "the breaker must have cycled")
		// A check may miss the first break, or the first probe.
		assert.Contains(t, [][]admin.Status{
			{admin.Healthy, admin.Unhealthy},
			{admin.Healthy, admin.Degraded, admin.Unhealthy},
			{admin.Healthy, admin.Unhealthy, admin.Degraded, admin.Unhealthy},
		}, changes)

		d.set(works, hostA)
		assert.Equal(t, []admin.Status{admin.Unhealthy, admin.Healthy}, watch(health, func() { l.run(d, 20*time.Second, always) }))
	})
}

func TestHealthHoldsStillAsEndpointsDie(t *testing.T) {
	eachOutage(t, func(t *testing.T, how behaviour, l load) {
		d := newDependency(t, "", endpoints(hostA, hostB, hostC))
		health := newHealth(t, sourceOf(d))
		d.set(how, hostA)
		assert.Equal(t, []admin.Status{admin.Healthy, admin.Degraded}, watch(health, func() { l.run(d, l.outage()/2, always) }))
		d.set(how, hostB, hostC)
		assert.Equal(t, []admin.Status{admin.Degraded, admin.Unhealthy}, watch(health, func() { l.run(d, l.outage(), always) }))
	})
}

func TestInstanceOutOfRotationComesBack(t *testing.T) {
	eachOutage(t, func(t *testing.T, how behaviour, l load) {
		d := newDependency(t, "")
		health := newHealth(t, sourceOf(d))
		inRotation := func() bool { return health.Check() != admin.Unhealthy }
		d.set(how, hostA)
		l.run(d, l.outage(), inRotation)
		require.NotEqual(t, admin.Healthy, health.Check())

		d.set(works, hostA)
		l.run(d, quiet+15*time.Second, inRotation)
		assert.Equal(t, admin.Healthy, health.Check())
	})
}
