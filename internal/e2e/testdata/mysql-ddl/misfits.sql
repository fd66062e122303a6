-- A date with a zero part is no date. On the first load its column becomes a string; later its table fails alone.
-- @string first.day
SET sql_mode = '';
CREATE TABLE first (id int PRIMARY KEY, day date);
INSERT INTO first VALUES (1, '2021-03-00'), (2, '2021-03-04');
CREATE TABLE later (id int PRIMARY KEY, at datetime);
INSERT INTO later VALUES (1, '2021-03-04 05:06:07');
-- @changes
-- @failed later
SET sql_mode = 'ALLOW_INVALID_DATES';
INSERT INTO later VALUES (2, '2021-02-31 00:00:00');
INSERT INTO first VALUES (3, '2021-00-09');
