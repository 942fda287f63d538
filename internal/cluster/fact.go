package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A Fact is something that can be read from PVE. Code that may do I/O calls Read, and a planner calls Ask.
// The value is shared with other tasks, so nobody may alter it.
type Fact[T any] struct {
	Key   string // the same for the same fact
	About Subject
	Fetch func(context.Context, *Reader) (T, error)
}

// Reply is the fact that a GET request gives.
func Reply[T any](about Subject, path string, query pve.Params) Fact[T] {
	return Fact[T]{fmt.Sprintf("%s %v %T", path, query, *new(T)), about, func(ctx context.Context, r *Reader) (T, error) {
		return get[T](ctx, r.Client, path, query)
	}}
}

func get[T any](ctx context.Context, client *pve.Client, path string, query pve.Params) (T, error) {
	var reply T
	err := client.Get(ctx, path, query, &reply)
	return reply, err
}

// Read returns the fact from the cache, or else from PVE.
func (f Fact[T]) Read(ctx context.Context, r *Reader) (T, error) {
	kept, err := r.Cache.recall(f.About, f.Key, func() (any, error) { return f.Fetch(ctx, r) })
	value, _ := kept.(T)
	return value, err
}

// Ask returns the fact if the answers have it. If not, it notes the question and returns ErrUnanswered.
func (f Fact[T]) Ask(a *Answers) (T, error) {
	got, ok := a.known[f.Key]
	if !ok {
		a.open[f.Key] = func(ctx context.Context, r *Reader) (any, error) { return f.Read(ctx, r) }
		got.err = ErrUnanswered
	}
	value, _ := got.value.(T)
	return value, got.err
}

// Assume puts a value for the fact among the answers, as if PVE had given it.
func (f Fact[T]) Assume(a *Answers, value T) { a.known[f.Key] = answer{value: value} }

// ErrUnanswered is what Ask returns for a fact that has not been read yet.
var ErrUnanswered = errors.New("not read yet")

// Answers are the facts that one plan is made from. Most tasks need only the guest's config, and which further
// facts the others need shows only while planning. So a planner asks, does no I/O, and Reader.Answer reads.
type Answers struct {
	known map[string]answer
	open  map[string]func(context.Context, *Reader) (any, error)

	forecast Forecast // that of the Reader that answers
}

type answer struct {
	value any
	err   error
}

// NewAnswers returns answers to no question.
func NewAnswers() *Answers {
	return &Answers{known: map[string]answer{}, open: map[string]func(context.Context, *Reader) (any, error){}}
}

// Empty reports whether no question has been answered.
func (a *Answers) Empty() bool { return len(a.known) == 0 }

// Incomplete reports whether a question is open, so that what was concluded from the answers will be thrown away.
func (a *Answers) Incomplete() bool { return len(a.open) > 0 }

// Answer calls think, reads the facts that it asked for, and calls it again, until it asks for nothing new.
// Only the outcome of the last call counts.
func (r *Reader) Answer(ctx context.Context, a *Answers, think func()) error {
	a.forecast = r.Forecast
	for think(); a.Incomplete(); think() {
		keys := idem.Keys(a.open)
		answers := make([]answer, len(keys))
		var reading sync.WaitGroup
		for i, key := range keys {
			reading.Go(func() { answers[i].value, answers[i].err = a.open[key](ctx, r) })
		}
		reading.Wait()
		clear(a.open)
		for i, key := range keys {
			if err := answers[i].err; ctx.Err() != nil || err != nil && !IsRefusal(err) {
				return cmp.Or(err, context.Cause(ctx))
			}
			a.known[key] = answers[i]
		}
	}
	return nil
}

// IsRefusal tells an error that is PVE's answer, and that a planner may do without, from a failure to ask.
func IsRefusal(err error) bool {
	return err != nil && slices.Contains([]pve.Kind{pve.Other, pve.NotFound, pve.Denied, pve.RootOnly}, pve.KindOf(err))
}
