-- Each template makes the table .Table with the rows .From to .To.

{{define "prelude"}}
CREATE EXTENSION pg_prewarm;
SELECT setseed(0.42);
CREATE FUNCTION uuid_of(g bigint) RETURNS uuid LANGUAGE sql IMMUTABLE
  RETURN encode(int8send(hashint8extended(g, 1)) || int8send(hashint8extended(g, 2)), 'hex')::uuid;
{{end}}

{{define "series"}}(SELECT generate_series({{.From}}::bigint, {{.To}}) g) series{{end}}

{{define "accounts"}}
CREATE TABLE {{.Table}} (aid int NOT NULL, bid int, abalance int, filler char(84));
INSERT INTO {{.Table}} SELECT g, (g-1)/100000+1, 0, '' FROM {{template "series" .}};
ALTER TABLE {{.Table}} ADD PRIMARY KEY (aid);
{{end}}

{{define "trip_rows"}}
CREATE TABLE {{.Table}} (
  id bigint NOT NULL, vendor_id int, pickup_at timestamp, dropoff_at timestamptz,
  passenger_count smallint, pu_location_id int, do_location_id int,
  trip_distance float8, pickup_lon float8, pickup_lat float8,
  fare_amount numeric(10,2), extra numeric(10,2), tip_amount numeric(10,2), tolls_amount numeric(10,2), total_amount numeric(10,2),
  payment_type text, store_and_fwd text, medallion text, trip_uuid uuid, meta jsonb);
INSERT INTO {{.Table}}
SELECT g, 1+(r1*3)::int, t, (t + (60+floor(r2*3000))*interval '1 second') AT TIME ZONE 'UTC',
  CASE WHEN r3<0.03 THEN NULL ELSE 1+floor(r3*r3*6) END, 1+floor(random()*265), 1+floor(random()*265),
  round(r2*r2*2500)/100, -74.05+random()*0.3, 40.6+random()*0.3,
  fare, extra, tip, tolls, fare+extra+tip+tolls,
  (ARRAY['card','card','card','cash','cash','no_charge','dispute'])[1+floor(random()*7)::int],
  CASE WHEN random()<0.01 THEN 'Y' ELSE 'N' END, 'M'||lpad(floor(random()*13000)::int::text, 5, '0'), uuid_of(g),
  jsonb_build_object('app', (ARRAY['ios','android','street'])[1+floor(random()*3)::int], 'rating', 1+floor(random()*5)::int, 'shared', random()<0.1)
FROM (SELECT g, r1, r2, r3, timestamp '2024-01-01' + (g*15+floor(random()*600))*interval '1 second' t,
        (300+r2*r2*7000)::int*0.01 fare, floor(random()*4)::int*0.5 extra, (random()*r2*1500)::int*0.01 tip,
        CASE WHEN random()<0.08 THEN 6.94 ELSE 0 END tolls
      FROM (SELECT g, random() r1, random() r2, random() r3 FROM {{template "series" .}}) draws) amounts;
{{end}}

{{define "id_key"}}ALTER TABLE {{.Table}} ADD PRIMARY KEY (id);{{end}}

{{define "trips"}}{{template "trip_rows" .}}{{template "id_key" .}}{{end}}

-- The replica identity decides which of the two keys lakefeed sorts by.
{{define "two_key_trips"}}
{{template "trip_rows" .}}
CREATE TEMP TABLE seed AS TABLE {{.Table}};
{{range $copy := .Copies}}{{if $copy}}
INSERT INTO {{$.Table}} SELECT id+{{$copy}}*{{$.To}}, vendor_id, pickup_at, dropoff_at, passenger_count, pu_location_id,
  do_location_id, trip_distance, pickup_lon, pickup_lat, fare_amount, extra, tip_amount, tolls_amount, total_amount,
  payment_type, store_and_fwd, medallion, uuid_of(id+{{$copy}}*{{$.To}}), meta FROM seed;
{{end}}{{end}}
DROP TABLE seed;
ALTER TABLE {{.Table}} ADD PRIMARY KEY (id), ALTER trip_uuid SET NOT NULL;
CREATE UNIQUE INDEX by_uuid ON {{.Table}} (trip_uuid);
{{end}}

{{define "narrow"}}
CREATE TABLE {{.Table}} AS SELECT uuid_of(g) uuid, g id, 0 n FROM {{template "series" .}};
ALTER TABLE {{.Table}} ADD PRIMARY KEY (uuid);
{{end}}

{{define "documents"}}
CREATE TABLE {{.Table}} (id bigint PRIMARY KEY, body text);
ALTER TABLE {{.Table}} ALTER body SET STORAGE EXTERNAL;
INSERT INTO {{.Table}} SELECT 1, string_agg(uuid_of(g)::text, '') FROM {{template "series" .}};
{{end}}

-- The shapes. Changes find their rows by id, and raise n.

{{define "usual_columns"}}
  g id, 0 n, timestamptz '2024-01-01' + g*interval '7 seconds' created_at, ((random()*100000)::int*0.01)::numeric(10,2) amount,
  random() score, (ARRAY['new','paid','shipped','returned'])[1+floor(random()*4)::int] status,
  'customer'||(random()*50000)::int||'@example.com' email,
  'Order '||g||' was left at door '||(random()*900)::int||' of the building as the customer had asked, and signed for under the reference '||uuid_of(-g) note
{{end}}

{{define "plain"}}
CREATE TABLE {{.Table}} AS SELECT {{template "usual_columns"}} FROM {{template "series" .}};
{{template "id_key" .}}
{{end}}

{{define "uuid_key"}}
CREATE TABLE {{.Table}} AS SELECT uuid_of(g) uuid, {{template "usual_columns"}} FROM {{template "series" .}};
ALTER TABLE {{.Table}} ADD PRIMARY KEY (uuid);
CREATE INDEX ON {{.Table}} (id);
{{end}}

{{define "text_key"}}
CREATE TABLE {{.Table}} AS SELECT 'tenant-'||g*31%500 tenant, 'orders/'||g%97||'/'||g path, {{template "usual_columns"}}
FROM {{template "series" .}};
ALTER TABLE {{.Table}} ADD PRIMARY KEY (tenant, path);
CREATE INDEX ON {{.Table}} (id);
{{end}}

{{define "no_key"}}
CREATE TABLE {{.Table}} AS SELECT {{template "usual_columns"}} FROM {{template "series" .}};
ALTER TABLE {{.Table}} REPLICA IDENTITY FULL;
CREATE INDEX ON {{.Table}} (id);
{{end}}

{{define "wide"}}
CREATE TABLE {{.Table}} AS SELECT g id, 0 n, g%2 = 0 flag
  {{range 99}}, (random()*1000)::int i{{.}}, random() f{{.}}, 'v'||(random()*50)::int s{{.}}{{end}}
FROM {{template "series" .}};
{{template "id_key" .}}
{{end}}

{{define "large_values"}}
CREATE TABLE {{.Table}} AS SELECT g id, 0 n,
  (SELECT jsonb_agg(jsonb_build_object('line', k, 'sku', uuid_of(g*1000+k), 'count', (random()*9)::int)) FROM generate_series(1, 300) k) document,
  (SELECT string_agg('Step '||k||' of the job ended after '||(random()*5000)::int||' ms on worker '||(g+k)%40, '. ') FROM generate_series(1, 500) k) body
FROM {{template "series" .}};
{{template "id_key" .}}
{{end}}

{{define "nulls"}}
CREATE TABLE {{.Table}} AS SELECT g id, 0 n
  {{range 25}}, CASE WHEN random()<0.05 THEN g END i{{.}}, CASE WHEN random()<0.05 THEN 'value '||g END s{{.}}{{end}}
FROM {{template "series" .}};
{{template "id_key" .}}
{{end}}

{{define "arrays"}}
CREATE TABLE {{.Table}} AS SELECT g id, 0 n,
  (ARRAY[0{{range 19}}, (random()*10000)::int{{end}}])[1:1+g%20] counts,
  ARRAY[random(){{range 15}}, random(){{end}}] vector,
  (ARRAY['all'{{range 7}}, 'tag'||(random()*200)::int{{end}}])[1:g%9] tags
FROM {{template "series" .}};
{{template "id_key" .}}
{{end}}
