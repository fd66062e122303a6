package exporter

import "context"

// future is work that runs beside its caller. Its value and err are set once done is closed.
type future[T any] struct {
	cancel context.CancelFunc
	done   chan struct{}
	value  T
	err    error
}

// inBackground starts work that the caller has to abandon in the end, whether or not it has waited for it.
func inBackground[T any](ctx context.Context, work func(context.Context) (T, error)) *future[T] {
	ctx, cancel := context.WithCancel(ctx)
	f := &future[T]{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.value, f.err = work(ctx)
	}()
	return f
}

func (f *future[T]) wait(ctx context.Context) (none T, _ error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// abandon returns once the work has stopped.
func (f *future[T]) abandon() {
	f.cancel()
	<-f.done
}
