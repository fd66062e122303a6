-- A table that loses its identity is unpublished, so that the application's updates work again.
-- @excluded late
CREATE TABLE users (id int PRIMARY KEY, n int);
CREATE TABLE late (id int, n int);
INSERT INTO users VALUES (1, 1), (2, 2);
INSERT INTO late VALUES (1, 1);
-- @changes
-- @inactive users
-- @active late
ALTER TABLE users DROP CONSTRAINT users_pkey;
ALTER TABLE late ADD PRIMARY KEY (id);
-- @changes
-- @synced
UPDATE users SET n = n + 1;
UPDATE late SET n = n + 1;
-- @changes
-- @active users
ALTER TABLE users REPLICA IDENTITY FULL;
INSERT INTO users VALUES (1, 2);
-- @changes
DELETE FROM users WHERE id = 2;
