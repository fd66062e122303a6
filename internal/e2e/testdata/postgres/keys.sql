-- Rows are told apart by their keys' bytes, whatever the type, the column order or the kind of identity.
CREATE TABLE by_text (a text, b text, n int, PRIMARY KEY (b, a));
INSERT INTO by_text VALUES ('', '', 1), ('a', 'bc', 2), ('ab', 'c', 3), ('A', 'bc', 4), ('a ', 'bc', 5), ('é', 'z', 6);
CREATE TABLE by_bytes (k bytea PRIMARY KEY, n int);
INSERT INTO by_bytes VALUES ('', 1), ('\x00', 2), ('\x0000', 3), ('\x00ff', 4), ('\xff', 5);
CREATE TABLE by_mix (u uuid, at timestamptz, d numeric(20,2), f float8, n int, PRIMARY KEY (u, at, d, f));
INSERT INTO by_mix SELECT md5((g % 3)::text)::uuid, to_timestamp(g * -1e8), g - 5.5, g - 5, g FROM generate_series(1, 9) g;
CREATE TABLE by_number (k numeric PRIMARY KEY, n int);
INSERT INTO by_number VALUES (1.0, 1), (2, 2);
CREATE TABLE by_index (id int PRIMARY KEY, sku text NOT NULL, n int);
CREATE UNIQUE INDEX sku_index ON by_index (sku) INCLUDE (n);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX sku_index;
INSERT INTO by_index VALUES (1, 'x', 1), (2, 'y', 2), (3, 'z', 3);
CREATE TABLE keyed_full (id int PRIMARY KEY, n int);
ALTER TABLE keyed_full REPLICA IDENTITY FULL;
INSERT INTO keyed_full VALUES (-1, 1), (0, 2), (1, 3);
-- @changes
UPDATE by_text SET n = n * 10 WHERE a = 'a';
DELETE FROM by_text WHERE a = '';
UPDATE by_bytes SET k = '\x000000' WHERE n = 3;
DELETE FROM by_bytes WHERE n = 2;
UPDATE by_mix SET d = -d WHERE n % 2 = 0;
DELETE FROM by_mix WHERE n = 5;
UPDATE by_number SET k = 1.000 WHERE n = 1;
UPDATE by_index SET id = 9 WHERE sku = 'x';
UPDATE by_index SET sku = 'w' WHERE id = 2;
DELETE FROM by_index WHERE id = 3;
-- Two rows trade keys.
BEGIN;
UPDATE keyed_full SET id = 99 WHERE id = -1;
UPDATE keyed_full SET id = -1 WHERE id = 1;
UPDATE keyed_full SET id = 1 WHERE id = 99;
COMMIT;
-- @changes
DELETE FROM keyed_full WHERE id = 0;
INSERT INTO keyed_full VALUES (0, 7), (5, 5);
DELETE FROM keyed_full WHERE id = 5;
INSERT INTO by_index VALUES (4, 'x', 4) ON CONFLICT (sku) DO UPDATE SET n = 44;
UPDATE by_number SET n = 3;
