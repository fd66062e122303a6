-- A partitioned table is one table at any depth, and an inheritance parent holds only its own rows.
CREATE TABLE readings (id int, region text, value float8, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE readings_north PARTITION OF readings FOR VALUES IN ('north') PARTITION BY HASH (id);
CREATE TABLE readings_north_0 PARTITION OF readings_north FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE readings_north_1 PARTITION OF readings_north FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE readings_rest (gone int, value float8, region text NOT NULL, id int NOT NULL);
ALTER TABLE readings_rest DROP gone;
ALTER TABLE readings ATTACH PARTITION readings_rest DEFAULT;
INSERT INTO readings SELECT g, (ARRAY['north', 'south'])[g % 2 + 1], g FROM generate_series(1, 40) g;
CREATE TABLE no_partitions (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE vehicles (id int PRIMARY KEY, wheels int);
CREATE TABLE trucks (payload int, PRIMARY KEY (id)) INHERITS (vehicles);
-- @excluded carts
CREATE TABLE carts () INHERITS (vehicles);
INSERT INTO vehicles VALUES (1, 2);
INSERT INTO trucks VALUES (1, 6, 9000);
INSERT INTO carts VALUES (3, 4);
-- @changes
UPDATE readings SET region = 'north' WHERE id IN (1, 3);
UPDATE readings_rest SET value = -1 WHERE id = 5;
DELETE FROM readings_north WHERE id < 8 AND id > 3;
UPDATE vehicles SET wheels = wheels + 1;
-- @changes
TRUNCATE readings;
INSERT INTO readings VALUES (1, 'west', 0);
TRUNCATE ONLY vehicles;
