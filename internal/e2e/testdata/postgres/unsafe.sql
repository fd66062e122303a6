-- Tables that cannot be published safely are left out, and the application's writes to them go on.
-- @excluded no_key
-- @excluded no_identity
-- @excluded deferred_key
-- @excluded scratch
-- @excluded split
CREATE TABLE fine (id int PRIMARY KEY);
CREATE TABLE no_key (n int);
CREATE TABLE no_identity (n int PRIMARY KEY);
ALTER TABLE no_identity REPLICA IDENTITY NOTHING;
CREATE TABLE deferred_key (n int PRIMARY KEY DEFERRABLE);
CREATE UNLOGGED TABLE scratch (n int PRIMARY KEY);
CREATE TABLE split (n int) PARTITION BY RANGE (n);
CREATE TABLE split_all PARTITION OF split DEFAULT;
CREATE VIEW fine_view AS TABLE fine;
CREATE MATERIALIZED VIEW fine_copy AS TABLE fine;
-- @changes
INSERT INTO fine VALUES (1);
SELECT format('INSERT INTO %1$s VALUES (1), (2); UPDATE %1$s SET n = n + 10; DELETE FROM %1$s WHERE n = 11', name)
FROM unnest('{no_key,no_identity,deferred_key,scratch,split}'::text[]) name \gexec
REFRESH MATERIALIZED VIEW fine_copy;
