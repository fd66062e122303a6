-- Partitions bring and take rows without events.
-- @meanwhile UPDATE events SET hits = hits + 1 WHERE id % 10 = 1
CREATE TABLE events (id int PRIMARY KEY, hits int) PARTITION BY RANGE (id);
CREATE TABLE events_0 PARTITION OF events FOR VALUES FROM (0) TO (100);
CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (100) TO (200);
INSERT INTO events SELECT g, 0 FROM generate_series(1, 199, 5) g;
-- @changes
-- @unread events
CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (200) TO (300);
INSERT INTO events VALUES (201, 0);
-- @changes
-- @active events
BEGIN;
CREATE TABLE events_3 (LIKE events INCLUDING ALL);
INSERT INTO events_3 VALUES (301, 0), (302, 0);
ALTER TABLE events ATTACH PARTITION events_3 FOR VALUES FROM (300) TO (400);
COMMIT;
-- @changes
ALTER TABLE events DETACH PARTITION events_0;
-- @changes
TRUNCATE events_1;
-- @changes
DROP TABLE events_2;
-- @changes
ALTER TABLE events DETACH PARTITION events_3;
UPDATE events_3 SET hits = -1;
ALTER TABLE events ATTACH PARTITION events_3 FOR VALUES FROM (300) TO (400);
