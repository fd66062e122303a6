-- Text is UTF-8 in the lake, whatever its column's character set. Invisible and generated columns keep their places.
CREATE TABLE texts (
  id int PRIMARY KEY, hidden int INVISIBLE DEFAULT 5, western varchar(20) CHARACTER SET latin1, cyrillic text CHARACTER SET cp1251,
  japanese varchar(20) CHARACTER SET sjis, chinese varchar(20) CHARACTER SET gbk, wide char(6) CHARACTER SET utf16,
  wider char(6) CHARACTER SET utf32, old varchar(20) CHARACTER SET utf8mb3, label enum('café','€') CHARACTER SET latin1,
  twice int AS (id * 2) STORED, thrice int AS (id * 3) VIRTUAL, last int);
INSERT INTO texts (id, western, cyrillic, japanese, chinese, wide, wider, old, label, last)
VALUES (1, '€ “œ” ÿ', 'Привет', '日本語ｱ', '汉字', '🙂 a', '🙂 b', 'ñ', '€', 9);
-- @changes
INSERT INTO texts (id, hidden, western, cyrillic, japanese, chinese, wide, wider, old, label, last)
VALUES (2, 6, '€ “œ” ÿ', 'Привет', '日本語ｱ', '汉字', '🙂 a', '🙂 b', 'ñ', 'café', 8);
UPDATE texts SET id = 3, western = _latin1 x'818d' WHERE id = 1;
