-- The binlog leaves out what foreign keys do. With integer keys, following a delete costs no reload.
-- @unread lines_
-- @unread marks
CREATE TABLE carts (id int PRIMARY KEY);
CREATE TABLE lines_ (id int PRIMARY KEY, cart int, FOREIGN KEY (cart) REFERENCES carts (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE marks (id int PRIMARY KEY, line int, FOREIGN KEY (line) REFERENCES lines_ (id) ON DELETE SET NULL);
CREATE TABLE tree (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES tree (id) ON DELETE CASCADE);
CREATE TABLE codes (code varchar(8) PRIMARY KEY);
CREATE TABLE uses (code varchar(8), n int, PRIMARY KEY (code, n), FOREIGN KEY (code) REFERENCES codes (code) ON DELETE CASCADE ON UPDATE CASCADE);
INSERT INTO carts VALUES (1), (2), (3), (4);
INSERT INTO lines_ VALUES (10, 1), (11, 1), (20, 2), (30, 3), (40, 4), (50, NULL);
INSERT INTO marks VALUES (1, 10), (2, 20), (3, 30);
INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, 1);
INSERT INTO codes VALUES ('abc'), ('def');
INSERT INTO uses VALUES ('ABC', 1), ('abc', 2), ('def', 1);
-- @changes
INSERT INTO lines_ VALUES (12, 1);
DELETE FROM carts WHERE id = 1;
INSERT INTO carts VALUES (1);
INSERT INTO lines_ VALUES (13, 1);
DELETE FROM tree WHERE id = 2;
-- @changes
-- @active lines_
-- @active marks
UPDATE carts SET id = 22 WHERE id = 2;
REPLACE INTO carts VALUES (3);
DELETE FROM codes WHERE code = 'abc';
UPDATE codes SET code = 'xyz';
-- @changes
SET foreign_key_checks = 0;
DELETE FROM carts WHERE id = 4;
