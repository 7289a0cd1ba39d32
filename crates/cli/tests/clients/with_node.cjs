// Checks a server through node-postgres. The argument is its URL.
const assert = require('node:assert/strict');
const { Pool } = require('pg');
const Cursor = require('pg-cursor');

(async () => {
  const pool = new Pool({ connectionString: process.argv[2], statement_timeout: 600000, application_name: 'node' });
  await pool.query('CREATE TABLE t (id INTEGER PRIMARY KEY, ok BOOLEAN, at TIMESTAMPTZ, doc JSONB, raw BYTEA, tags TEXT[], n NUMERIC(9,2))');
  const row = { id: 1, ok: true, at: new Date(1e12 + 1), doc: { a: [1] }, raw: Buffer.from([0, 255]), tags: ['a"b', null], n: '1.50' };
  const insert = 'INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING *';
  assert.deepEqual((await pool.query(insert, Object.values(row))).rows, [row]);
  await assert.rejects(pool.query(insert, Object.values(row)), { code: '23505' });
  await assert.rejects(pool.query('SELECT none FROM t'), { code: '42703', position: '8' });
  await Promise.all([2, 3, 4].map((id) => pool.query({ name: 'add', text: 'INSERT INTO t (id) VALUES ($1)', values: [id] })));
  const [update, select] = await pool.query('UPDATE t SET ok = false WHERE id > 2; SELECT count(*)::int AS n FROM t WHERE NOT ok');
  assert.deepEqual([update.rowCount, select.rows], [2, [{ n: 2 }]]);

  const client = await pool.connect();
  const some = client.query(new Cursor('SELECT id FROM t WHERE id = ANY($1) ORDER BY id', [[1, 2, 4]]));
  assert.deepEqual([await some.read(2), await some.read(2)], [[{ id: 1 }, { id: 2 }], [{ id: 4 }]]);
  await some.close();
  const changes = client.query(new Cursor('SUBSCRIBE TO (SELECT id FROM t WHERE id > 3)'));
  const next = async () => (await changes.read(100)).map((own) => [own.sluice_diff, own.id]);
  assert.deepEqual(await next(), [['1', 4], ['0', null]]);
  await pool.query('DELETE FROM t');
  assert.deepEqual(await next(), [['-1', 4], ['0', null]]);
  await changes.close();
  assert.equal((await client.query('SHOW application_name')).rows[0].application_name, 'node');
  client.release();
  await pool.end();
})();
