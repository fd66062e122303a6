-- Adding, dropping and renaming columns reaches old rows without another read of the source.
-- @meanwhile UPDATE items SET hits = hits + 1 WHERE id = 1 + floor(random() * 50)::int
-- @unread items
CREATE TABLE items (id int PRIMARY KEY, hits int, title text, spare text);
INSERT INTO items SELECT g, 0, 'item ' || g, 'spare' FROM generate_series(1, 50) g;
-- @changes
ALTER TABLE items ADD note text, ADD price numeric(8,2) NOT NULL DEFAULT 9.5, ADD tags text[] DEFAULT '{new}';
-- @changes
INSERT INTO items VALUES (51, 0, 'before');
ALTER TABLE items ADD tier int DEFAULT 1;
ALTER TABLE items ALTER tier SET DEFAULT 2;
INSERT INTO items VALUES (52, 0, 'after');
-- @changes
BEGIN;
ALTER TABLE items RENAME title TO swapping;
ALTER TABLE items RENAME spare TO title;
ALTER TABLE items RENAME swapping TO spare;
COMMIT;
-- @changes
UPDATE items SET note = 'soon gone' WHERE id = 1;
ALTER TABLE items DROP note;
UPDATE items SET title = 'narrower' WHERE id = 1;
-- @changes
-- From here the stream's rows could be of either shape, so a reload is allowed.
-- @active items
UPDATE items SET spare = 'last words' WHERE id = 2;
ALTER TABLE items DROP spare;
ALTER TABLE items ADD spare int;
UPDATE items SET spare = 7 WHERE id = 3;
-- @changes
ALTER TABLE items RENAME hits TO views;
ALTER TABLE items RENAME views TO hits;
ALTER TABLE items ADD brief int;
UPDATE items SET brief = 1 WHERE id = 4;
ALTER TABLE items DROP brief;
