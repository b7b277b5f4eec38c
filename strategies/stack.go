package strategies

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/alarm"
)

// Config is what the layers of one [Stack] have in common. The fields of the
// same names in steady.Options describe them in full.
type Config struct {
	Name       string
	Base       http.RoundTripper          // required
	Classifier classify.Classifier        // nil means classify.Default
	Key        func(*http.Request) string // nil means scheme, host and port
	MaxKeys    int                        // zero is no limit
	Breakers   *Breakers                  // nil means breakers of its own
	Observers  []Observer
}

// A Stack is a RoundTripper made of layers that share per-host state and one
// record of each call. It is safe for concurrent use.
type Stack struct {
	config Config
	*state
	top stage

	// The stages that layers above them consult; nil if absent.
	breaker  *breakerStage
	failover *failoverStage

	// retry holds the gate and the budget that hedges and resumed bodies share.
	retry Retry
}

// state is what a stack learns, and passes on to those derived from it.
type state struct {
	hosts       *Breakers // the table of per-host state
	byOrigin    shortcut
	byKey       shortcut
	permits     permits
	alarms      alarm.Pool[attempt]
	hedgeAlarms alarm.Pool[inbox]
	throttle    throttle // for a rate limit that spans all hosts
}

// NewStack joins layers above config.Base, the first listed outermost. Apart
// from timeouts, a stack holds each strategy once; for more, nest stacks.
// The error names every invalid setting.
func NewStack(config Config, layers ...Layer) (*Stack, error) {
	config.Observers = slices.Clone(config.Observers)
	shared := &state{hosts: newBreakers()}
	shared.alarms.Ring, shared.hedgeAlarms.Ring = (*attempt).check, (*inbox).ring
	return build(config, shared, layers)
}

// Derive returns a stack with other settings that shares this one's per-host
// state and permits. It keeps this one's Name, Breakers and Observers.
func (s *Stack) Derive(config Config, layers ...Layer) (*Stack, error) {
	config.Name, config.Breakers, config.Observers = s.config.Name, s.config.Breakers, s.config.Observers
	return build(config, s.state, layers)
}

func build(config Config, shared *state, layers []Layer) (*Stack, error) {
	if err := validate(config, layers); err != nil {
		return nil, err
	}
	s := &Stack{config: config, state: shared}
	s.top = &sender{next: config.Base}
	for i, layer := range slices.Backward(layers) {
		if ours, ok := layer.(strategy); ok {
			s.top = ours.attach(s, s.top)
			continue
		}
		h := &handover{stack: s, below: s.top}
		wrapped := layer.Wrap(h)
		if wrapped == nil {
			return nil, fmt.Errorf("steady: layer %d returned a nil RoundTripper", i+1)
		}
		s.top = &sender{next: wrapped, handover: h}
	}
	s.hosts.config.Store(&s.config)
	return s, nil
}

func validate(config Config, layers []Layer) error {
	var v validator
	v.require(!isNil(config.Base), "Base", "must not be nil")
	v.count("MaxKeys", config.MaxKeys)
	v.require(config.Breakers == nil || config.Breakers.table != nil, "Breakers", "must come from another transport")
	for i, observer := range config.Observers {
		v.require(observer != nil, fmt.Sprintf("Observers[%d]", i), "must not be nil")
	}
	seen := map[reflect.Type]bool{}
	for i, layer := range layers {
		if isNil(layer) {
			v.fail(fmt.Sprint("layer ", i+1), "must not be nil")
		} else if ours, ok := layer.(strategy); ok {
			ours.validate(&v)
			kind := reflect.Indirect(reflect.ValueOf(ours)).Type()
			repeatable := kind == reflect.TypeFor[TotalTimeout]() || kind == reflect.TypeFor[AttemptTimeout]()
			v.require(repeatable || !seen[kind], kind.Name(), "is listed twice")
			seen[kind] = true
		}
	}
	return errors.Join(v.problems...)
}

// RoundTrip implements [http.RoundTripper].
func (s *Stack) RoundTrip(req *http.Request) (*http.Response, error) { return s.roundTrip(s.top, req) }

func (s *Stack) roundTrip(top stage, req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req.Body)
		return nil, errors.New("steady: nil Request.URL")
	}
	r := s.newRecord(req.Context())
	defer r.recycle()
	r.follow(req.Response)
	r.method, r.leftOrigin = req.Method, leftOrigin(req)
	r.begin(req)
	resp, err := r.run(top, req)
	if resp != nil {
		resp.Request = r.requestFor(resp, req)
	}
	return resp, err
}

// CloseIdleConnections closes the base's idle connections, whatever lies between.
func (s *Stack) CloseIdleConnections() { closeIdleConnections(s.config.Base) }

// Breakers returns the stack's circuit breakers.
func (s *Stack) Breakers() *Breakers {
	if s.config.Breakers != nil {
		return s.config.Breakers
	}
	return s.hosts
}

// InFlight returns how many calls hold a [Concurrency] permit, and how many wait for one.
func (s *Stack) InFlight() (running, queued int) {
	return int(s.permits.inUse.Load()), int(s.permits.queued.Load())
}
