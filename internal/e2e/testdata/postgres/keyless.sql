-- With whole old rows and no usable key, duplicates count.
CREATE TABLE visits (page text, ms float8, tags text[], doc json);
ALTER TABLE visits REPLICA IDENTITY FULL;
INSERT INTO visits SELECT '/', 1, '{a}', '{}' FROM generate_series(1, 4);
INSERT INTO visits VALUES (NULL, NULL, NULL, NULL), ('', 'NaN', '{}', 'null'), ('', 'NaN', '{}', 'null');
CREATE TABLE queue (place int PRIMARY KEY DEFERRABLE, who text);
ALTER TABLE queue REPLICA IDENTITY FULL;
INSERT INTO queue VALUES (1, 'a'), (2, 'a'), (3, 'b');
-- @changes
DELETE FROM visits WHERE ctid IN (SELECT ctid FROM visits WHERE page = '/' LIMIT 2);
UPDATE visits SET page = '/' , ms = 1, tags = '{a}', doc = '{}' WHERE page IS NULL;
DELETE FROM visits WHERE ctid = (SELECT max(ctid) FROM visits WHERE page = '');
UPDATE queue SET place = place + 1;
-- @changes
UPDATE visits SET ms = ms;
INSERT INTO visits TABLE visits;
-- @changes
DELETE FROM visits;
