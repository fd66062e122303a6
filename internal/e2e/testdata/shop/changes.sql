INSERT INTO customers VALUES (4, 'Florist', 'florist@example.com');
INSERT INTO orders VALUES (5, 4, '2024-04-01', 30.00, 'new');
UPDATE orders SET total = total + 1 WHERE id = 1;
UPDATE orders SET id = 20 WHERE id = 2;
DELETE FROM customers WHERE id = 2;
UPDATE cards SET number = '5555555555554444';
