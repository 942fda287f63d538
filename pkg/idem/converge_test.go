package idem_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/pkg/idem"
)

type settings = map[string]string

// A store is a resource that takes one step for each setting that differs.
type store struct {
	live, want settings
	hazards    map[string]idem.Hazard // by setting
	restart    bool                   // end with a one-off step
	// intercept stands between Apply and the write, which it may leave out.
	intercept func(attempt int, write func()) error
	attempts  []string
}

func newStore() *store { return &store{live: settings{"a": "0"}, want: settings{"a": "1", "b": "2"}} }

func (s *store) Observe(context.Context, []idem.Step) (settings, error) {
	return maps.Clone(s.live), nil
}

func (s *store) Plan(live settings, done []idem.Step) (idem.Plan, error) {
	plan := idem.Plan{Warnings: []string{"mind the gap"}}
	for _, key := range idem.Diff(live, s.want, func(_, before, after string) bool { return before == after }) {
		step := idem.Step{Action: "update", Summary: key, Changes: []idem.Change{{Path: key, Before: live[key], After: s.want[key]}}}
		if hazard, ok := s.hazards[key]; ok {
			step.Hazards = []idem.Hazard{hazard}
		}
		plan.Steps = append(plan.Steps, step)
	}
	if s.restart && !slices.Contains(summaries(done), "restart") {
		plan.Steps = append(plan.Steps, idem.Step{Action: "restart", Summary: "restart"})
	}
	return plan, nil
}

func (s *store) Apply(_ context.Context, step idem.Step) error {
	s.attempts = append(s.attempts, step.Summary)
	write := func() {
		for _, change := range step.Changes {
			s.live[change.Path] = change.After
		}
	}
	if s.intercept != nil {
		return s.intercept(len(s.attempts), write)
	}
	write()
	return nil
}

// failAt makes one attempt fail with err, after its write if that lands.
func (s *store) failAt(at int, lands bool, err error) {
	s.intercept = func(attempt int, write func()) error {
		if attempt != at || lands {
			write()
		}
		if attempt == at {
			return err
		}
		return nil
	}
}

func summaries(steps []idem.Step) []string {
	var texts []string
	for _, step := range steps {
		texts = append(texts, step.Summary)
	}
	return texts
}

var errFault = errors.New("connection reset")

func TestSecondRunTakesNoStep(t *testing.T) {
	s := newStore()
	var announced []idem.Step
	out, err := idem.Converge(t.Context(), s, idem.Options{OnStep: func(step idem.Step) { announced = append(announced, step) }})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, summaries(out.Steps))
	assert.Equal(t, out.Steps, announced)
	assert.Equal(t, s.want, out.Live)
	assert.Equal(t, []string{"mind the gap"}, out.Warnings)

	out, err = idem.Converge(t.Context(), s, idem.Options{})
	require.NoError(t, err)
	assert.Empty(t, out.Steps)
	assert.Equal(t, []string{"a", "b"}, s.attempts)
}

func TestCheckShowsTheStepsOfTheRealRun(t *testing.T) {
	s := newStore()
	s.restart = true
	preview, err := idem.Converge(t.Context(), s, idem.Options{Check: true})
	require.NoError(t, err)
	assert.Empty(t, s.attempts)

	out, err := idem.Converge(t.Context(), s, idem.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "restart"}, s.attempts)
	assert.Equal(t, out.Steps, preview.Steps)
}

func TestLaterHazardStopsTheFirstStep(t *testing.T) {
	s := newStore()
	s.hazards = map[string]idem.Hazard{"b": {Name: "restart", Reason: "b needs a restart"}}
	for _, opt := range []idem.Options{{}, {Check: true}, {Allow: []string{"rename"}}} {
		_, err := idem.Converge(t.Context(), s, opt)
		require.ErrorAs(t, err, new(*idem.HazardError))
		require.EqualError(t, err, "b needs a restart; to accept that, add `allow: [restart]`")
		assert.Empty(t, s.attempts)
	}
	_, err := idem.Converge(t.Context(), s, idem.Options{Allow: []string{"restart"}})
	require.NoError(t, err)
	assert.Equal(t, s.want, s.live)
}

func TestWriteThatDoesNotHoldIsSentOnce(t *testing.T) {
	s := newStore()
	s.failAt(2, false, nil)
	out, err := idem.Converge(t.Context(), s, idem.Options{})
	var stuck *idem.StuckError
	require.ErrorAs(t, err, &stuck)
	assert.Equal(t, "b", stuck.Change.Path)
	require.ErrorContains(t, err, "b: (none) -> 2")
	assert.Equal(t, []string{"a", "b"}, s.attempts)
	assert.Len(t, out.Steps, 2)
}

// A relapsing store plans its one-off step again and again.
type relapsing struct{ *store }

func (r relapsing) Plan(live settings, _ []idem.Step) (idem.Plan, error) {
	return r.store.Plan(live, nil)
}

func TestStepWithoutChangesCanBeStuck(t *testing.T) {
	s := &store{restart: true}
	_, err := idem.Converge(t.Context(), relapsing{s}, idem.Options{})
	require.ErrorContains(t, err, `"restart" succeeded but is needed again`)
	assert.Equal(t, []string{"restart"}, s.attempts)
}

// A contested store has steps that others can make necessary again.
type contested struct{ *store }

func (c contested) Plan(live settings, done []idem.Step) (idem.Plan, error) {
	plan, err := c.store.Plan(live, done)
	for i := range plan.Steps {
		plan.Steps[i].Repeatable = true
	}
	return plan, err
}

func TestRepeatableStepIsTakenAgain(t *testing.T) {
	s := newStore()
	s.failAt(2, false, nil)
	_, err := idem.Converge(t.Context(), contested{s}, idem.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "b"}, s.attempts)
}

func TestFailureKeepsTheStepsDone(t *testing.T) {
	s := newStore()
	s.failAt(2, false, errFault)
	out, err := idem.Converge(t.Context(), s, idem.Options{})
	require.ErrorIs(t, err, errFault)
	assert.Equal(t, []string{"a"}, summaries(out.Steps))
	assert.Equal(t, []string{"a", "b"}, s.attempts)
}

func TestRetry(t *testing.T) {
	for name, tc := range map[string]struct {
		lands, uncertain bool
		attempts, steps  []string
	}{
		"refused":                    {attempts: []string{"a", "a", "b"}, steps: []string{"a", "b"}},
		"refused, and a rival wrote": {lands: true, attempts: []string{"a", "b"}, steps: []string{"b"}},
		"request lost":               {uncertain: true, attempts: []string{"a", "a", "b"}, steps: []string{"a", "b"}},
		"reply lost":                 {uncertain: true, lands: true, attempts: []string{"a", "b"}, steps: []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore()
			s.failAt(1, tc.lands, &idem.Retry{Err: errFault, Uncertain: tc.uncertain})
			out, err := idem.Converge(t.Context(), s, idem.Options{})
			require.NoError(t, err)
			assert.Equal(t, tc.attempts, s.attempts)
			assert.Equal(t, tc.steps, summaries(out.Steps))
			assert.Equal(t, s.want, s.live)
		})
	}
}

func TestRetriesEnd(t *testing.T) {
	for contended, limit := range map[bool]time.Duration{false: 30 * time.Second, true: time.Hour} {
		synctest.Test(t, func(t *testing.T) { // the clock is simulated
			s, start := newStore(), time.Now()
			s.intercept = func(int, func()) error { return &idem.Retry{Err: errFault, Contended: contended} }
			out, err := idem.Converge(t.Context(), s, idem.Options{})
			require.ErrorIs(t, err, errFault)
			require.ErrorContains(t, err, "still so after trying for")
			assert.Empty(t, out.Steps)
			assert.WithinRange(t, time.Now(), start.Add(limit), start.Add(limit+5*time.Second))
		})
	}
}

func TestCancellingEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := newStore()
		s.intercept = func(int, func()) error {
			cancel()
			return &idem.Retry{Err: errFault, Contended: true}
		}
		_, err := idem.Converge(ctx, s, idem.Options{})
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, errFault)
		assert.Len(t, s.attempts, 1)
	})
}
