-- A session may log in other forms than the server's default. Version comments keep MySQL's own from MariaDB.
CREATE TABLE docs (id int PRIMARY KEY, n int, body text, doc json);
INSERT INTO docs VALUES (1, 0, 'one', '{"list": [1, 2, 3], "name": "a rather long name", "gone": 1}'), (2, 0, 'two', NULL);
-- @changes
/*!80020 SET binlog_transaction_compression = ON */;
BEGIN; INSERT INTO docs VALUES (3, 0, repeat('three', 900), '[]'); UPDATE docs SET n = 1; COMMIT;
-- @changes
/*!80003 SET binlog_row_value_options = PARTIAL_JSON */;
UPDATE docs SET doc = json_remove(json_replace(doc, '$.name', 'short', '$.list[1]', 9), '$.gone') WHERE id = 1;
-- @changes
SET binlog_row_image = MINIMAL;
UPDATE docs SET n = 2 WHERE id = 1;
UPDATE docs SET id = 20 WHERE id = 2;
INSERT INTO docs (id) VALUES (4);
DELETE FROM docs WHERE id = 3;
SET binlog_row_image = NOBLOB;
UPDATE docs SET n = 3;
-- @changes
XA START 'kept'; INSERT INTO docs (id) VALUES (5); XA END 'kept'; XA PREPARE 'kept'; XA COMMIT 'kept';
XA START 'undone'; DELETE FROM docs; XA END 'undone'; XA PREPARE 'undone'; XA ROLLBACK 'undone';
XA START 'direct'; INSERT INTO docs (id) VALUES (6); XA END 'direct'; XA COMMIT 'direct' ONE PHASE;
BEGIN; INSERT INTO docs (id) VALUES (7); SAVEPOINT s; DELETE FROM docs; ROLLBACK TO s; COMMIT;
-- @changes
XA START 'slow'; INSERT INTO docs (id) VALUES (8); XA END 'slow'; XA PREPARE 'slow';
-- @changes
XA COMMIT 'slow';
FLUSH BINARY LOGS;
