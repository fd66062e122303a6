-- Rows are decoded by the columns that their table had when they were written.
-- @meanwhile UPDATE items SET hits = hits + 1 WHERE id <= 2
CREATE TABLE items (id int PRIMARY KEY, hits int, title varchar(20), size enum('s','m'));
INSERT INTO items VALUES (1, 0, 'one', 's'), (2, 0, 'two', 'm');
-- @changes
ALTER TABLE items ADD tier int NOT NULL DEFAULT 3, ADD zero date;
-- @changes
INSERT INTO items (id, title) VALUES (3, 'before');
ALTER TABLE items ADD lead_in varchar(5) NOT NULL FIRST;
INSERT INTO items (lead_in, id, title) VALUES ('x', 4, 'between');
ALTER TABLE items DROP zero, RENAME COLUMN title TO name;
INSERT INTO items (lead_in, id, name) VALUES ('y', 5, 'after');
-- @changes
UPDATE items SET tier = 8 WHERE id = 3;
ALTER TABLE items MODIFY tier int NOT NULL AFTER id;
UPDATE items SET tier = 9 WHERE id = 4;
-- @changes
ALTER TABLE items MODIFY size enum('xs','m','s'), MODIFY tier decimal(5,1), MODIFY name varchar(20) CHARACTER SET latin1;
INSERT INTO items VALUES ('z', 6, 1.5, 0, 'café', 'xs');
-- @changes
ALTER TABLE items DROP name;
ALTER TABLE items ADD name varchar(20) CHARACTER SET latin1 AFTER hits;
