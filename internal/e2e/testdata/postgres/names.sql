-- Names are text: in SQL, in folders and in files.
CREATE TABLE "select" ("from" int PRIMARY KEY, "Mixed Case" text, "a.b" int, "it's ""quoted""" text, "単価" int);
CREATE TABLE "../up/and *out?" (id int PRIMARY KEY);
CREATE TABLE "x'; DROP TABLE ""select""; --" (id int PRIMARY KEY);
CREATE TABLE "100%" (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, serial int GENERATED ALWAYS AS IDENTITY);
INSERT INTO "select" VALUES (1, 'a', 2, 'b', 3);
INSERT INTO "100%" VALUES (1);
-- @changes
UPDATE "select" SET "a.b" = 4;
INSERT INTO "../up/and *out?" VALUES (1);
INSERT INTO "x'; DROP TABLE ""select""; --" VALUES (1);
UPDATE "100%" SET id = 2;
