-- Only committed work shows, in transaction order, and an empty table keeps its columns.
CREATE TABLE heads (id int PRIMARY KEY, note text);
CREATE TABLE lines (id int PRIMARY KEY, head int REFERENCES heads ON DELETE CASCADE);
CREATE TABLE unused (id int PRIMARY KEY, note text);
INSERT INTO heads SELECT g, 'old' FROM generate_series(1, 50) g;
INSERT INTO lines SELECT g, g % 50 + 1 FROM generate_series(1, 200) g;
-- @changes
BEGIN; DELETE FROM heads; ROLLBACK;
BEGIN;
DELETE FROM heads WHERE id <= 5;
SAVEPOINT early; TRUNCATE lines; UPDATE heads SET note = 'never'; ROLLBACK TO early;
SAVEPOINT late; INSERT INTO heads VALUES (1, 'again'); RELEASE late;
COMMIT;
SELECT pg_logical_emit_message(true, 'app', 'not a row');
-- @changes
BEGIN;
INSERT INTO heads VALUES (60, 'before');
TRUNCATE heads CASCADE;
INSERT INTO heads VALUES (2, 'after');
COMMIT;
COPY lines FROM stdin;
1	2
2	\N
\.
-- @changes
DELETE FROM heads;
DELETE FROM lines;
