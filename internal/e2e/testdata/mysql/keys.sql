-- Keys that a collation or padding would confuse, and tables without one.
-- @excluded heap
CREATE TABLE by_bytes (k binary(3) PRIMARY KEY, n int);
INSERT INTO by_bytes VALUES (x'000000', 1), (x'010000', 2), (x'012000', 3), (x'010020', 4);
CREATE TABLE by_text (k varchar(20) PRIMARY KEY, n int);
INSERT INTO by_text VALUES ('resume', 1), ('Zebra', 2), ('apple', 3);
CREATE TABLE by_prefix (k text, n int, PRIMARY KEY (k(3)));
INSERT INTO by_prefix VALUES ('abcdef', 1), ('abd', 2);
CREATE TABLE by_pair (a bigint unsigned, b enum('z','a'), n int, PRIMARY KEY (b, a DESC));
INSERT INTO by_pair VALUES (18446744073709551615, 'z', 1), (0, 'a', 2), (9223372036854775808, 'a', 3);
CREATE TABLE by_unique (k int NOT NULL UNIQUE, n int);
INSERT INTO by_unique VALUES (1, 1), (2, 2);
CREATE TABLE `no key.at all` (k int UNIQUE, `a``b` float);
INSERT INTO `no key.at all` VALUES (NULL, 0.1), (NULL, 0.1), (NULL, 0.1), (1, NULL);
CREATE TABLE heap (id int PRIMARY KEY) ENGINE = MyISAM;
CREATE VIEW a_view AS SELECT * FROM by_text;
-- @changes
UPDATE by_bytes SET n = 20 WHERE n = 2;
DELETE FROM by_bytes WHERE n IN (1, 3);
UPDATE by_text SET k = 'Résumé' WHERE n = 1;
REPLACE INTO by_text VALUES ('ZEBRA', 22);
UPDATE by_prefix SET k = 'abcxyz' WHERE n = 1;
UPDATE by_pair SET b = 'z' WHERE n = 3;
INSERT INTO by_unique VALUES (1, 0) ON DUPLICATE KEY UPDATE k = 5;
DELETE FROM `no key.at all` WHERE k IS NULL LIMIT 1;
UPDATE `no key.at all` SET `a``b` = 2 WHERE k IS NULL LIMIT 1;
INSERT INTO heap VALUES (1);
-- @changes
TRUNCATE by_text;
INSERT INTO by_text VALUES ('after', 1);
