package memstore_test

import (
	"testing"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/internal/objstore/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) objstore.Store { return memstore.New() })
}
