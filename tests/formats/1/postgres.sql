-- What needs a server. That has the tables of server.sql in the archive.
CREATE SOURCE crm WITH (connector = 'postgres', url = 'host=/proc/self/cwd/socket user=postgres dbname=postgres', publication = 'customers');
CREATE MATERIALIZED VIEW by_country AS SELECT country, count(*) AS customers, sum(credit) AS credit FROM crm.customers GROUP BY country;
CREATE SINK mirror FROM by_country WITH (connector = 'postgres', url = 'host=/proc/self/cwd/socket user=postgres dbname=postgres');
CREATE ARCHIVE loads (load DOUBLE PRECISION, idle INTERVAL) WITH (backend = 'postgres', url = 'host=/proc/self/cwd/socket user=postgres dbname=postgres');
CREATE ROLLUP peaks ON loads (max(load), count(*)) WITH (bucket = '1 month');
INSERT INTO loads VALUES ('2024-01-10 00:00:00+00', 'web', 0.5, '1 minute'), ('2024-02-10 00:00:00+00', 'web', 1.5, NULL);
