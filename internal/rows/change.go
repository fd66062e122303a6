package rows

// Op is the kind of a change.
type Op uint8

// The operations.
const (
	Insert Op = iota + 1
	Update
	Delete
	Truncate
	// DeleteWhere and UpdateWhere are foreign-key actions that the source took without logging them. They apply to
	// every row that has the present cells of Old.
	DeleteWhere
	UpdateWhere
)

func (op Op) String() string {
	return [...]string{"", "insert", "update", "delete", "truncate", "delete", "update"}[op]
}

// Change is one change to a table. Old and New are each empty or have a cell for every column.
//
//	Insert   New is complete.
//	Update   New has at least the key, and other cells may be unchanged. Old has the old key, and may be empty if
//	         that stays the same.
//	Delete   Old has the key.
//
// In Old, cells that the source did not send are unchanged, not null. For a table without a key, Old and New are
// complete.
type Change struct {
	Op       Op
	Old, New Row
}
