-- The tables of postgres.sql. Each template makes the table .Table with the rows .From to .To.

{{define "prelude"}}
SET time_zone = '+00:00', group_concat_max_len = 1000000, unique_checks = 0;
{{end}}

{{define "series"}}(WITH RECURSIVE s(g) AS (SELECT CAST({{.From}} AS SIGNED) UNION ALL SELECT g+1 FROM s WHERE g < {{.To}}) SELECT g FROM s) series{{end}}

{{define "uuid"}}BIN_TO_UUID(UNHEX(MD5({{.}}))){{end}}

{{define "accounts"}}
CREATE TABLE {{.Table}} (aid int PRIMARY KEY, bid int, abalance int, filler char(84));
INSERT INTO {{.Table}} SELECT g, (g-1) DIV 100000 + 1, 0, '' FROM {{template "series" .}};
{{end}}

-- LIMIT keeps a derived table from being merged, which would draw its random numbers anew for each use.
{{define "trips"}}
CREATE TABLE {{.Table}} (
  id bigint PRIMARY KEY, vendor_id int, pickup_at datetime(6), dropoff_at timestamp(6) NULL,
  passenger_count smallint, pu_location_id int, do_location_id int,
  trip_distance double, pickup_lon double, pickup_lat double,
  fare_amount decimal(10,2), extra decimal(10,2), tip_amount decimal(10,2), tolls_amount decimal(10,2), total_amount decimal(10,2),
  payment_type varchar(16), store_and_fwd varchar(1), medallion varchar(8), trip_uuid char(36), meta json);
INSERT INTO {{.Table}}
SELECT g, 1+ROUND(RAND()*3), t, t + INTERVAL 60+FLOOR(r2*3000) SECOND,
  IF(r3<0.03, NULL, 1+FLOOR(r3*r3*6)), 1+FLOOR(RAND()*265), 1+FLOOR(RAND()*265),
  ROUND(r2*r2*2500)/100, -74.05+RAND()*0.3, 40.6+RAND()*0.3,
  fare*0.01, extra*0.01, tip*0.01, tolls*0.01, (fare+extra+tip+tolls)*0.01,
  ELT(1+FLOOR(RAND()*7), 'card', 'card', 'card', 'cash', 'cash', 'no_charge', 'dispute'),
  IF(RAND()<0.01, 'Y', 'N'), CONCAT('M', LPAD(FLOOR(RAND()*13000), 5, '0')), {{template "uuid" "g"}},
  JSON_OBJECT('app', ELT(1+FLOOR(RAND()*3), 'ios', 'android', 'street'), 'rating', CAST(1+FLOOR(RAND()*5) AS SIGNED), 'shared', RAND()<0.1)
FROM (SELECT g, r2, RAND() r3, TIMESTAMP '2024-01-01 00:00:00' + INTERVAL (g*15+FLOOR(RAND()*600))%400000000 SECOND t,
        CAST(300+r2*r2*7000 AS SIGNED) fare, CAST(FLOOR(RAND()*4)*50 AS SIGNED) extra, CAST(RAND()*r2*1500 AS SIGNED) tip,
        IF(RAND()<0.08, 694, 0) tolls
      FROM (SELECT g, RAND() r2 FROM {{template "series" .}} LIMIT {{.To}}) draws LIMIT {{.To}}) amounts;
{{end}}

-- The shapes. Changes find their rows by id, and raise n.

{{define "usual_columns"}}
  id bigint NOT NULL, n int, created_at timestamp(6) NULL, amount decimal(10,2), score double, status varchar(16),
  email varchar(64), note varchar(255)
{{end}}

{{define "usual_values"}}
  g, 0, TIMESTAMP '2024-01-01 00:00:00' + INTERVAL g*7 SECOND, CAST(RAND()*100000 AS SIGNED)*0.01, RAND(),
  ELT(1+FLOOR(RAND()*4), 'new', 'paid', 'shipped', 'returned'), CONCAT('customer', FLOOR(RAND()*50000), '@example.com'),
  CONCAT('Order ', g, ' was left at door ', FLOOR(RAND()*900),
    ' of the building as the customer had asked, and signed for under the reference ', {{template "uuid" "-g"}})
{{end}}

{{define "plain"}}
CREATE TABLE {{.Table}} ({{template "usual_columns"}}, PRIMARY KEY (id));
INSERT INTO {{.Table}} SELECT {{template "usual_values"}} FROM {{template "series" .}};
{{end}}

{{define "uuid_key"}}
CREATE TABLE {{.Table}} (uuid char(36) CHARACTER SET ascii PRIMARY KEY, {{template "usual_columns"}});
INSERT INTO {{.Table}} SELECT {{template "uuid" "g"}}, {{template "usual_values"}} FROM {{template "series" .}};
CREATE INDEX by_id ON {{.Table}} (id);
{{end}}

{{define "text_key"}}
CREATE TABLE {{.Table}} (tenant varchar(32), path varchar(64), {{template "usual_columns"}}, PRIMARY KEY (tenant, path));
INSERT INTO {{.Table}} SELECT CONCAT('tenant-', g*31%500), CONCAT('orders/', g%97, '/', g), {{template "usual_values"}}
FROM {{template "series" .}};
CREATE INDEX by_id ON {{.Table}} (id);
{{end}}

{{define "no_key"}}
CREATE TABLE {{.Table}} ({{template "usual_columns"}}, INDEX (id));
INSERT INTO {{.Table}} SELECT {{template "usual_values"}} FROM {{template "series" .}};
{{end}}

{{define "wide"}}
CREATE TABLE {{.Table}} (id bigint PRIMARY KEY, n int, flag boolean {{range 99}}, i{{.}} int, f{{.}} double, s{{.}} varchar(4){{end}});
INSERT INTO {{.Table}} SELECT g, 0, g%2 {{range 99}}, RAND()*1000, RAND(), CONCAT('v', CAST(RAND()*50 AS SIGNED)){{end}}
FROM {{template "series" .}};
{{end}}

{{define "large_values"}}
CREATE TABLE {{.Table}} (id bigint PRIMARY KEY, n int, document json, body mediumtext);
INSERT INTO {{.Table}}
WITH RECURSIVE steps(k) AS (SELECT 1 UNION ALL SELECT k+1 FROM steps WHERE k < 500)
SELECT g, 0,
  (SELECT JSON_ARRAYAGG(JSON_OBJECT('line', k, 'sku', {{template "uuid" "g*1000+k"}}, 'count', CAST(RAND()*9 AS SIGNED))) FROM steps WHERE k <= 300),
  (SELECT GROUP_CONCAT('Step ', k, ' of the job ended after ', CAST(RAND()*5000 AS SIGNED), ' ms on worker ', (g+k)%40 SEPARATOR '. ') FROM steps)
FROM {{template "series" .}};
{{end}}

{{define "nulls"}}
CREATE TABLE {{.Table}} (id bigint PRIMARY KEY, n int {{range 25}}, i{{.}} bigint, s{{.}} varchar(20){{end}});
INSERT INTO {{.Table}} SELECT g, 0 {{range 25}}, IF(RAND()<0.05, g, NULL), IF(RAND()<0.05, CONCAT('value ', g), NULL){{end}}
FROM {{template "series" .}};
{{end}}

-- MySQL has arrays only in JSON.
{{define "arrays"}}
CREATE TABLE {{.Table}} (id bigint PRIMARY KEY, n int, counts json, embedding json, tags json);
INSERT INTO {{.Table}} SELECT g, 0, JSON_ARRAY(0{{range 9}}, CAST(RAND()*10000 AS SIGNED){{end}}), JSON_ARRAY(RAND(){{range 15}}, RAND(){{end}}),
  JSON_ARRAY('all'{{range 3}}, CONCAT('tag', CAST(RAND()*200 AS SIGNED)){{end}})
FROM {{template "series" .}};
{{end}}
