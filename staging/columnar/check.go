package columnar

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/manifest"
)

// CheckHash reads a whole file and returns manifest.ErrDamaged unless it is the one described. It takes a unit of
// readers for each row group that it reads at once.
func CheckHash(ctx context.Context, reader io.ReaderAt, file *manifest.File, readers *semaphore.Weighted) error {
	const maxRead = 2 << 20
	sizes, rest := []int64{int64(len(magic))}, file.Size-int64(len(magic))
	for _, group := range file.Groups {
		sizes, rest = append(sizes, group.Size), rest-group.Size
	}
	sizes = append(sizes, rest)
	if file.Size <= maxRead {
		whole := source{reader: reader}
		if err := whole.load(0, file.Size); err != nil {
			return err
		}
		reader = &whole
	}

	digests := make([][]byte, len(sizes))
	tasks, tasksCtx := errgroup.WithContext(ctx)
	offset := int64(0)
	for i, size := range sizes {
		if readers.Acquire(tasksCtx, 1) != nil {
			break
		}
		section := io.NewSectionReader(reader, offset, size)
		offset += size
		tasks.Go(func() error {
			defer readers.Release(1)
			hash := sha256.New()
			_, err := io.CopyBuffer(hash, section, make([]byte, min(size, maxRead)))
			digests[i] = hash.Sum(nil)
			return err
		})
	}
	if err := cmp.Or(tasks.Wait(), ctx.Err()); err != nil {
		return err
	}
	if head := sha256.Sum256([]byte(magic)); !bytes.Equal(digests[0], head[:]) || manifest.Hash(slices.Concat(digests[1:]...)) != file.Hash {
		return fmt.Errorf("%w: %s does not have the content that was written", manifest.ErrDamaged, file.Key)
	}
	return nil
}
