CREATE TABLE customers (
  id    int PRIMARY KEY,
  name  text NOT NULL,
  city  text
);
CREATE TABLE orders (
  id           int PRIMARY KEY,
  customer_id  int NOT NULL REFERENCES customers,
  status       text NOT NULL,
  total        numeric(10,2) NOT NULL
);
CREATE TABLE cards (
  customer_id  int PRIMARY KEY REFERENCES customers,
  number       text NOT NULL
);

INSERT INTO customers VALUES (1, 'Corner Bakery', 'Lyon'), (2, 'Harbour Books', 'Bergen'), (3, 'Hilltop Cycles', 'Porto');
INSERT INTO orders VALUES (101, 1, 'paid', 42.50), (102, 2, 'open', 18.00), (103, 3, 'open', 260.99);
INSERT INTO cards VALUES (1, '4111 1111 1111 1111');

-- discover shows the planner's estimates.
ANALYZE;
