-- Every type, at its edges and in thousands of ordinary rows, from the snapshot and from the binlog.
SET sql_mode = '', time_zone = '-09:30';
CREATE TABLE kinds (
  id int PRIMARY KEY, i1 tinyint(1), u1 tinyint unsigned, i2 smallint, u2 smallint unsigned, i3 mediumint, u3 mediumint unsigned,
  u4 int unsigned, i8 bigint, u8 bigint unsigned, filled int(6) zerofill, b1 bit(1), b63 bit(63), b64 bit(64), f4 float, f8 double,
  d9 decimal(9,2), d38 decimal(38,10), d65 decimal(65,30), yr year, day date, dt0 datetime, dt6 datetime(6), ts timestamp(6) NULL,
  t0 time, t2 time(2), t6 time(6), choice enum('b','a','x,y','ü'), choices set('r','g','b'), fixed char(5), words varchar(300), story mediumtext,
  padded binary(3), bytes varbinary(20), lump blob, doc json, shape geometry) CHARACTER SET utf8mb4;
INSERT INTO kinds VALUES
  (-2147483648, -128, 0, -32768, 0, -8388608, 0, 0, -9223372036854775808, 0, 0, 0, 0, 0, -3.402823e38, -1.7976931348623157e308,
   -9999999.99, -0.0000000001, -0.5, 0, '0000-00-00', '0000-00-00 00:00:00', '1000-01-01 00:00:00.000001', '0000-00-00 00:00:00',
   '-838:59:59', '-00:00:00.01', '-00:00:01.000001', 'unknown', '', '', '', '', '', '', '', 'null', NULL),
  (2147483647, 127, 255, 32767, 65535, 8388607, 16777215, 4294967295, 9223372036854775807, 18446744073709551615, 42, 1,
   x'7fffffffffffffff', x'ffffffffffffffff', 16777217, 0.30000000000000004,
   9999999.99, 9999999999999999999999999999.9999999999, 1e34, 2155, '9999-12-31', '9999-12-31 23:59:59', '1969-12-31 23:59:59.5', '2038-01-18 12:00:00.999999',
   '838:59:59', '00:00:00', '100:00:00.5', 'x,y', 'b,r', 'a  ', 'trailing  ', 'line\nbreak \\ "ö" 漢 🙂\0', x'01', x'0000', x'ff00',
   '{"zz": [1.0, 1e20, -0.0, 18446744073709551615, "\\u00e9\\n"], "a": {}, "": true}', ST_GeomFromText('LINESTRING(0 0, 1.5 2)'));
INSERT INTO kinds (id) VALUES (-1);
-- @changes
INSERT INTO kinds (id, i1, u3, u8, b63, f4, f8, d9, d38, day, dt6, ts, t6, choice, choices, words, padded, doc)
WITH RECURSIVE n (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM n WHERE n < 63), s AS (SELECT a.n * 64 + b.n + 1 AS g FROM n a, n b)
SELECT g, g % 100, g * 4000, g << 51, g, g / 7, sqrt(g), g / 100, g / 3, '1500-01-01' + INTERVAL g * 60 DAY,
  '1850-01-01' + INTERVAL g * 2592001000001 MICROSECOND, from_unixtime(g * 100000), sec_to_time(g * 7 - 9000), g % 4 + 1, g % 8,
  repeat(hex(g), g % 5), unhex(hex(g)), json_object('n', g, 'list', json_array(g / 2e0, NULL)) FROM s;
-- @changes
SET sql_mode = '';
CREATE TEMPORARY TABLE saved AS SELECT * FROM kinds;
DELETE FROM kinds;
INSERT INTO kinds SELECT * FROM saved;
