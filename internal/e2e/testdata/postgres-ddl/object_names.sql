-- Values that print as the name of an object follow its renaming.
CREATE SCHEMA side;
CREATE TABLE side.a ();
CREATE TYPE side.kind AS ENUM ();
CREATE FUNCTION side.f(side.kind) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE OPERATOR side.! (FUNCTION = side.f, RIGHTARG = side.kind);
CREATE TEXT SEARCH CONFIGURATION side.words (COPY = simple);
CREATE TEXT SEARCH DICTIONARY side.stems (TEMPLATE = simple);
CREATE COLLATION side.plain FROM "C";
CREATE TABLE relations (id int PRIMARY KEY, one regclass, many regclass[]);
CREATE TABLE routines (id int PRIMARY KEY, signature regprocedure);
CREATE TABLE others (id int PRIMARY KEY, a regproc, b regtype, c regoper, d regoperator, e regdictionary, f regcollation, g regnamespace);
CREATE TABLE languages (id int PRIMARY KEY, config regconfig);
INSERT INTO relations VALUES (1, 'side.a', '{side.a,pg_class}');
INSERT INTO routines VALUES (1, 'side.f(side.kind)');
INSERT INTO others VALUES (1, 'side.f', 'side.kind', 'side.!', 'side.!(NONE,side.kind)', 'side.stems', 'side.plain', 'side');
INSERT INTO languages VALUES (1, 'side.words');
-- @unread languages
-- @unread relations

-- @changes
CREATE TABLE side.later (id int PRIMARY KEY);
INSERT INTO relations VALUES (3, 'side.later');

-- @changes
-- @synced
-- @active relations
ALTER TABLE side.a RENAME TO b;
ALTER TYPE side.kind RENAME TO sort;
INSERT INTO languages VALUES (2, 'side.words'), (3, 'english'), (4, '-'), (5, '7');

-- @changes
CREATE TABLE side.c ();
INSERT INTO relations VALUES (2, 'side.c');
DROP TABLE side.c;
ALTER FUNCTION side.f RENAME TO g;

-- @changes
-- @active languages
ALTER SCHEMA side RENAME TO aside;
