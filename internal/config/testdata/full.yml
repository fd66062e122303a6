source:
  postgres:
    url: "postgresql://cdc:${PASSWORD}@db/app"
    schemas: [public, billing]
    max_conns: 4
    connect_timeout: 3s
    iam_auth: true
    iam_region: eu-west-1
storage:
  type: s3
  bucket: lake
  prefix: cdc/prod
  region: us-east-1
  endpoint: http://127.0.0.1:9000
  kms_key_id: alias/lake
  base: false
  current: true
  retention: 1d12h
  compression: snappy
  partition_by_tag: false
replication: {publication: my_pub, slot: my_slot}
flush:
  interval_sec: 10
  max_rows: 1000
  fold_interval_sec: 600
state: {path: /var/lib/pgcdc/state.db, type: sqlite, memory: 1GiB, cache: 2GB}
tables:
  include: ["public.*", "billing.*"]
  exclude:
    - "*.cache_*"
  tags:
    pii: [public.cards, "billing.*"]
    ephemeral: ["*.session*"]
    core: [public.orders]
  policy: {pii: exclude, ephemeral: exclude, core: include, untagged: exclude}
  types: {public.fx: {rate: "decimal(20,8)"}}
  columns: {public.users: {email: hash, notes: exclude}}
  hash_key: "${KEY}"
profiles: {source: pg_acl, roles: [analyst_role], aliases: {analyst_role: analyst}, sync_interval: 1m}
catalog: {type: glue, database: App, endpoint: "", table_format: hive}
changes: {only: true, operations: [delete, insert], retention: 30d}
monitor: {listen: "127.0.0.1:9090"}
