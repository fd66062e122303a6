package staging

import "context"

func send[T any](ctx context.Context, channel chan<- T, value T) error {
	select {
	case channel <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// receive visits a channel's values until it is closed.
func receive[T any](ctx context.Context, channel <-chan T, visit func(T) error) error {
	for {
		select {
		case value, ok := <-channel:
			if !ok {
				return ctx.Err()
			}
			if err := visit(value); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
