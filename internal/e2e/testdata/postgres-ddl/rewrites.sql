-- Statements that change values and send no rows.
-- @meanwhile UPDATE items SET hits = hits + 1 WHERE id = 1 + floor(random() * 50)::int
CREATE TYPE state AS ENUM ('new', 'done');
CREATE TABLE items (id int PRIMARY KEY, hits int, cents int, state state, states state[]);
INSERT INTO items SELECT g, 0, g, 'new', '{new,done}' FROM generate_series(1, 50) g;
-- @changes
ALTER TABLE items ALTER cents TYPE int USING cents + 1000;
-- @changes
UPDATE items SET cents = 1 WHERE id = 1;
ALTER TABLE items ALTER cents TYPE numeric(10,2) USING cents / 100.0, ALTER id TYPE bigint;
UPDATE items SET cents = 2.5 WHERE id = 2;
-- @changes
ALTER TABLE items ALTER cents TYPE numeric(20,2);
-- @changes
ALTER TYPE state RENAME VALUE 'new' TO 'open';
-- @changes
ALTER TABLE items ADD token float8 DEFAULT random(), ADD number serial;
-- @changes
ALTER TABLE items ADD plan text DEFAULT 'basic';
VACUUM FULL items;
-- @changes
ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (number);
DELETE FROM items WHERE id = 7;
