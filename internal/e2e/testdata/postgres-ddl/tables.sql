-- Tables come, go, move and trade places.
-- @meanwhile UPDATE rates SET rate = rate + 1
CREATE TABLE rates (id int PRIMARY KEY, rate int);
INSERT INTO rates VALUES (1, 10), (2, 20);
CREATE TABLE old_name (id int PRIMARY KEY);
CREATE TABLE doomed (id int PRIMARY KEY);
INSERT INTO old_name VALUES (1);
INSERT INTO doomed VALUES (1);
-- @changes
CREATE TABLE newcomer AS SELECT generate_series(1, 5) AS id;
ALTER TABLE newcomer ADD PRIMARY KEY (id);
INSERT INTO doomed VALUES (2);
DROP TABLE doomed;
ALTER TABLE old_name RENAME TO new_name;
INSERT INTO new_name VALUES (2);
-- @changes
CREATE TABLE rates_next (LIKE rates INCLUDING ALL);
INSERT INTO rates_next VALUES (2, 200), (3, 300);
BEGIN; ALTER TABLE rates RENAME TO rates_before; ALTER TABLE rates_next RENAME TO rates; COMMIT;
UPDATE rates_before SET rate = 0;
-- @changes
CREATE TABLE doomed (code text PRIMARY KEY, other date);
INSERT INTO doomed VALUES ('back', '2020-02-02');
CREATE SCHEMA attic;
ALTER TABLE newcomer SET SCHEMA attic;
DELETE FROM rates WHERE id = 2;
-- @changes
SELECT format('ALTER PUBLICATION %I DROP TABLE new_name', pubname) FROM pg_publication \gexec
INSERT INTO new_name VALUES (3);
