-- The stream leaves out large values that an update does not touch.
CREATE FUNCTION noise(seed int) RETURNS text LANGUAGE sql AS
  $$ SELECT string_agg(md5(seed || ':' || g), '') FROM generate_series(1, 300) g $$;
CREATE TABLE pages (id int PRIMARY KEY, hits int, body text, image bytea, words text[]);
INSERT INTO pages SELECT g, 0, noise(g), noise(-g)::bytea, ARRAY[noise(g + 100)] FROM generate_series(1, 12) g;
CREATE TABLE notes (hits int, body text);
ALTER TABLE notes REPLICA IDENTITY FULL;
INSERT INTO notes VALUES (0, noise(1)), (0, noise(1));
CREATE TABLE long_key (k text PRIMARY KEY, hits int);
ALTER TABLE long_key ALTER k SET STORAGE EXTERNAL;
INSERT INTO long_key VALUES (left(noise(1), 2400), 0);
-- @changes
UPDATE pages SET hits = 1 WHERE id = 1;
UPDATE pages SET body = noise(50) WHERE id = 2;
UPDATE pages SET hits = 2 WHERE id = 2;
UPDATE pages SET image = NULL WHERE id = 3;
UPDATE pages SET hits = 3 WHERE id = 3;
UPDATE notes SET hits = 1 WHERE ctid = (SELECT min(ctid) FROM notes);
UPDATE long_key SET hits = 1;
-- @changes
-- A key moves twice, and its old key is used again.
UPDATE pages SET id = 104 WHERE id = 4;
UPDATE pages SET id = 204, hits = 4 WHERE id = 104;
INSERT INTO pages VALUES (4, 0, 'short', NULL, NULL);
-- Two rows trade keys.
UPDATE pages SET id = 0 WHERE id = 5;
UPDATE pages SET id = 5 WHERE id = 6;
UPDATE pages SET id = 6 WHERE id = 0;
-- A row moves onto a deleted key, and another moves away and back.
DELETE FROM pages WHERE id = 7;
UPDATE pages SET id = 7 WHERE id = 8;
UPDATE pages SET id = 109 WHERE id = 9;
UPDATE pages SET id = 9 WHERE id = 109;
-- @changes
TRUNCATE pages;
INSERT INTO pages VALUES (1, 0, noise(70), noise(71)::bytea, NULL);
UPDATE pages SET id = 2;
