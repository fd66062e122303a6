-- No value is bent to fit. On the first load its column becomes a string; later its table fails alone.
-- @string first.price
-- @string first.matrix
-- @string first.shifted
-- @string twins.day
CREATE TABLE first (id int PRIMARY KEY, price numeric(6,2), matrix text[], shifted int[], fits numeric(6,2));
INSERT INTO first VALUES (1, 2.5, '{a}', '{1}', 1), (2, 'NaN', '{{a},{b}}', '[0:1]={1,2}', 2);
CREATE TABLE twins (day date PRIMARY KEY);
INSERT INTO twins VALUES ('9999-12-31'), ('infinity');
CREATE TABLE later_price (id int PRIMARY KEY, price numeric(6,2));
CREATE TABLE later_matrix (id int PRIMARY KEY, matrix int[]);
INSERT INTO later_price VALUES (1, 1);
-- @changes
-- @failed later_price
UPDATE later_price SET price = 'NaN';
INSERT INTO first VALUES (3, 'NaN', '{{c}}', NULL, 3);
-- @changes
-- @failed later_matrix
INSERT INTO later_matrix VALUES (1, '{{1},{2}}');
INSERT INTO later_price VALUES (2, 2);
DELETE FROM first WHERE id = 1;
