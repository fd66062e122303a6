-- Every type, at its edges and in thousands of ordinary rows, from the snapshot and from the stream.
-- The database's own output settings must not show.
SELECT format('ALTER DATABASE %I SET %s', current_database(), setting) FROM unnest(ARRAY[
  'DateStyle = ''SQL, DMY''', 'TimeZone = ''Pacific/Chatham''', 'IntervalStyle = iso_8601', 'extra_float_digits = -5',
  'bytea_output = escape', 'search_path = pg_catalog, public', 'client_encoding = LATIN1']) setting \gexec
CREATE TYPE size AS ENUM ('small', 'extra "large"');
CREATE TYPE place AS (name text, floor int);
CREATE DOMAIN amount AS numeric(14,3);
CREATE DOMAIN fee AS amount;
CREATE TABLE kinds (
  id int PRIMARY KEY, flag boolean, i2 smallint, i4 integer, i8 bigint, f4 real, f8 double precision,
  d9 numeric(9,2), d18 numeric(18,0), d38 numeric(38,38), d39 numeric(39,1), free numeric, fee fee,
  day date, stamp timestamp, zoned timestamptz, bytes bytea, words text, short varchar(8), padded char(4),
  uid uuid, doc json, bin_doc jsonb, clock time, zoned_clock timetz, span interval, host inet, mac macaddr,
  bits varbit, size size, place place, period tstzrange, spot point, lexemes tsvector, cash money,
  flags boolean[], numbers bigint[], ratios float8[], prices numeric(6,2)[], days date[], stamps timestamptz[],
  blobs bytea[], labels text[], uids uuid[], sizes size[]);
INSERT INTO kinds VALUES
  (-2147483648, false, -32768, -2147483648, -9223372036854775808, '-3.4028235e38', '-1.7976931348623157e308',
   -9999999.99, -999999999999999999, -0.99999999999999999999999999999999999999, -1e37, '-1e-40', -0.001,
   '0001-01-01', '0001-01-01', '1582-10-10 00:00+00', '', '', '', '',
   '00000000-0000-0000-0000-000000000000', ' {"a" : 1, "a": 2} ', '[]', '00:00', '00:00-15:59', '-178000000 years', '::/0', '00:00:00:00:00:00',
   '', 'small', '(,)', 'empty', '(0.1,-0)', '', -92233720368547758.08,
   '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}'),
  (2147483647, true, 32767, 2147483647, 9223372036854775807, '1e-45', '5e-324',
   9999999.99, 999999999999999999, 0.00000000000000000000000000000000000001, 1e37, '1.500', 99999999999.999,
   '9999-12-31', '1969-12-31 23:59:59.000001', '2038-01-19 03:14:08.5-11', '\x005c27ff', E'line\nbreak\t\\ "ö" 漢 🙂', 'NULL', 'a',
   'ffffffff-ffff-ffff-ffff-ffffffffffff', '"\u00e9"', '{"z": 1.50, "aa": [1e3, null]}', '24:00', '23:59:59.999999+05:45', '1 mon -2 days 03:04:05.6', '192.0.2.1/24', 'ff:ff:ff:ff:ff:fe',
   '0010', 'extra "large"', '("a, b",3)', '[2024-01-01,infinity)', '(1e100,0.30000000000000004)', 'a:1 b:2', 1234.5,
   '{t,NULL,f}', '{NULL}', '{NaN,-Infinity,0.1}', '{-0.5,NULL}', '{infinity,1970-01-01}', '{"2001-02-03 04:05:06.7+08"}',
   '{"\\x00",""}', ARRAY['', NULL, 'NULL', '{a}', 'q"\', ' '], '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{"extra \"large\"",NULL}');
INSERT INTO kinds (id, f4, f8, free, day, stamp, zoned) VALUES
  (-1, 'NaN', 'NaN', 'NaN', 'infinity', 'infinity', 'infinity'),
  (-2, '-Infinity', '-0', 'Infinity', '-infinity', '-infinity', '-infinity'),
  (-3, NULL, NULL, NULL, NULL, NULL, NULL);
-- @changes
INSERT INTO kinds (id, flag, i2, i4, i8, f4, f8, d9, d18, d38, free, day, stamp, zoned, bytes, words, short, uid, bin_doc, span, size, numbers, labels)
SELECT g, g % 3 = 0, g % 7, g * -7919, g::bigint << 40, g / 7.0, sqrt(g), g / 100.0, g * 1e12, 1.0 / (g + 1), g / 3.0,
  date '1500-01-01' + g * 60, timestamp '1850-01-01' + g * interval '30 days 1.000001 seconds', to_timestamp(g * 1e6),
  decode(md5(g::text), 'hex'), repeat(md5(g::text), g % 5), nullif('s' || g % 9, 's0'), md5(g::text)::uuid, jsonb_build_object('n', g),
  g * interval '61 minutes', 'small', array_fill(g, ARRAY[g % 4]), ARRAY['l' || g % 11, NULL]
FROM generate_series(1, 4000) g;
-- @changes
CREATE TEMP TABLE saved AS TABLE kinds;
TRUNCATE kinds;
INSERT INTO kinds TABLE saved;
