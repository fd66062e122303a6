-- Swaps, partitions and logged statements change rows without row events.
-- @meanwhile UPDATE rates SET rate = rate + 1
CREATE TABLE rates (id int PRIMARY KEY, rate int);
INSERT INTO rates VALUES (1, 10), (2, 20);
CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id) (
  PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN (30));
INSERT INTO events VALUES (1), (11), (21);
CREATE TABLE spare (id int PRIMARY KEY);
INSERT INTO spare VALUES (22), (23);
-- @changes
CREATE TABLE _rates_gho LIKE rates;
INSERT INTO _rates_gho VALUES (2, 200), (3, 300);
RENAME TABLE rates TO _rates_del, _rates_gho TO rates;
DROP TABLE _rates_del;
INSERT INTO rates VALUES (4, 400);
-- @changes
ALTER TABLE events DROP PARTITION p0;
ALTER TABLE events TRUNCATE PARTITION p1;
ALTER TABLE events EXCHANGE PARTITION p2 WITH TABLE spare;
-- @changes
SET binlog_format = STATEMENT;
UPDATE spare SET id = id + 100;
-- @changes
DROP TABLE spare;
CREATE TABLE spare (id int PRIMARY KEY);
CREATE TABLE copied (PRIMARY KEY (id)) AS SELECT id FROM events;
