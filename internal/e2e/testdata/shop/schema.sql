-- A small shop, in SQL that PostgreSQL and MySQL both take.
CREATE TABLE customers (id int PRIMARY KEY, name varchar(40) NOT NULL, email varchar(80));
CREATE TABLE orders (
  id int PRIMARY KEY, customer_id int NOT NULL, placed date, total decimal(10,2), note text,
  FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE cards (id int PRIMARY KEY, number varchar(40));
INSERT INTO customers VALUES (1, 'Bakery', 'bakery@example.com'), (2, 'Bookshop', NULL), (3, 'Café', 'cafe@example.com');
INSERT INTO orders VALUES
  (1, 1, '2024-01-31', 12.50, 'first'), (2, 1, '2024-02-29', 0.99, NULL), (3, 2, NULL, 1000.00, ''), (4, 3, '2024-03-01', 7.00, 'gift');
INSERT INTO cards VALUES (1, '4111111111111111');
