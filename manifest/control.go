package manifest

import "time"

// Lease names the lake's writer, which renews it every few seconds and reports its health in it.
type Lease struct {
	// Holder is the id of the writer's state folder. It is empty once the lease is released.
	Holder    string    `json:"holder"`
	Command   string    `json:"command,omitempty"`
	Host      string    `json:"host,omitempty"`
	RenewedAt time.Time `json:"renewed_at"`
	// TTL is how long others wait without seeing a renewal before they take the lease.
	TTL    time.Duration `json:"ttl_ns"`
	Health Health        `json:"health,omitzero"`
}

// Live reports whether a writer holds the lease. It compares clocks, so no commit depends on it.
func (l Lease) Live(now time.Time) bool { return l.Holder != "" && now.Sub(l.RenewedAt) <= l.TTL }

// Health is what only a running writer knows.
type Health struct {
	// SourcePosition is where the source's log ends.
	SourcePosition Position `json:"source_position,omitempty"`
	// CaughtUpTo is a time before which every source transaction is in the lake.
	CaughtUpTo time.Time `json:"caught_up_to,omitzero"`
	// RetainedBytes is the log that the source keeps for this lake.
	RetainedBytes int64 `json:"retained_bytes,omitempty"`
	// FlushInterval is the lag that the configuration allows for.
	FlushInterval time.Duration `json:"flush_interval_ns,omitempty"`
	// GlueDatabase is the one that the configuration names, if any.
	GlueDatabase string `json:"glue_database,omitempty"`
	// Error is why the writer is paused or has stopped.
	Error string `json:"error,omitempty"`
}

// Projection records the newest commit that Glue and the base and current folders have all reached.
type Projection struct {
	Commit int64 `json:"commit"`
	// ConsistentAsOf reads every active Iceberg table at one source transaction.
	ConsistentAsOf time.Time `json:"consistent_as_of"`
}

// TableFormat is how tables are registered in Glue.
type TableFormat string

// The table formats.
const (
	IcebergFormat TableFormat = "iceberg"
	HiveFormat    TableFormat = "hive"
)

// Catalog is the Glue database that the lake is registered in.
type Catalog struct {
	Database string      `json:"database"`
	Region   string      `json:"region,omitempty"`
	Endpoint string      `json:"endpoint,omitempty"`
	Format   TableFormat `json:"table_format"`
}
