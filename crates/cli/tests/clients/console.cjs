// Drives the console in headless Chromium. The arguments are root's URL and the console's.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { Client } = require('pg');
const { chromium } = require('playwright-core');

const [url, site] = process.argv.slice(2);
const MARKUP = '<img src=x onerror="window.hit = 1">';

(async () => {
  const db = new Client(url);
  await db.connect();
  await db.query(`
    CREATE TABLE readings (id SERIAL PRIMARY KEY, room TEXT, celsius DOUBLE PRECISION);
    CREATE MATERIALIZED VIEW warmest AS SELECT room, max(celsius) AS celsius FROM readings GROUP BY room;
    CREATE ARCHIVE meters (kwh DOUBLE PRECISION);
    INSERT INTO meters
    SELECT TIMESTAMPTZ '2026-03-01' + n * INTERVAL '30 minutes', name, 3 * size + abs(n % 48 - 24) * size / 6.0 + n * 7 % 5 / 4.0
    FROM generate_series(0, 143) n, (VALUES ('east', 1), ('west', 2)) sites (name, size)`);

  const executablePath = execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  const browser = await chromium.launch({ executablePath, args: ['--no-proxy-server'] });
  const page = await browser.newPage({ viewport: { width: 1400, height: 940 } });
  page.setDefaultTimeout(120000);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error));
  page.on('console', (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => request.url().startsWith(site) || faults.push(request.url()));
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const press = (name, label) => page.locator('#relations li', { hasText: name }).getByText(label, { exact: true }).click();
  const run = (sql) => page.fill('#sql', sql).then(() => page.press('#sql', 'Control+Enter'));
  const logIn = async (user, password) => {
    await page.fill('[name=user]', user);
    await page.fill('[name=password]', password);
    await page.click('#login button');
  };
  const folder = process.env.SLUICEDB_SCREENSHOTS;
  const picture = (name) => folder && page.screenshot({ path: `${folder}/${name}.png` });

  await page.goto(site);
  await shows('#sources li', 'tarantool, no lag');
  await shows('#graph .relation', 'shop.orders');
  await shows('#graph .fragment .title', 'inner join');

  await press('warmest', 'Live');
  await shows('#results', '0 rows');
  await db.query(`INSERT INTO readings (room, celsius) VALUES ('hall', 18), ('lab', 20)`);
  await shows('#results', '2 rows');
  await db.query(`INSERT INTO readings (room, celsius) VALUES ('hall', 23.5)`);
  await shows('#results td', '23.5');
  assert.deepEqual(await page.locator('#results td').allTextContents(), ['hall', '23.5', 'lab', '20']);
  await picture('live');
  await page.click('#stop');
  await shows('#results', 'Stopped');

  await press('meters', 'Plot');
  await shows('.plot span', 'west kwh');
  assert.equal(await page.locator('.plot path').count(), 2);
  let isWriting = true;
  const writing = (async () => {
    while (isWriting) await db.query(`INSERT INTO readings (room, celsius) SELECT 'lab', n FROM generate_series(1, 20) n`);
  })();
  await shows('#graph .fragment text', /^[1-9][\d.K]+ rows\/s/);
  await picture('console');
  isWriting = false;
  await writing;

  await run('SELECT 1;\nSELECT none FROM readings');
  await shows('#results .error', '42703');
  assert.equal(await page.$eval('#sql', (box) => box.value.slice(box.selectionStart, box.selectionEnd)), 'none');
  const name = `"${MARKUP.replaceAll('"', '""')}"`;
  await run(`CREATE MATERIALIZED VIEW ${name} AS SELECT room::INTEGER FROM readings; SELECT '${MARKUP}' AS ${name}`);
  for (const place of ['#results td', '#results th', '#relations button']) await shows(place, MARKUP);
  await shows('#relations .error', 'invalid input syntax');
  await shows('#graph .failing', '<img');
  assert.deepEqual([await page.locator('img').count(), await page.evaluate('window.hit')], [0, undefined]);

  await db.query(`CREATE USER ada PASSWORD 'pw'; GRANT SELECT ON warmest TO ada; ALTER USER root PASSWORD 'new'`);
  await logIn('ada', 'wrong');
  await shows('#refusal', 'password authentication failed');
  await picture('login');
  await logIn('ada', 'pw');
  await shows('#user', 'ada');
  assert.deepEqual(await page.locator('#relations li > :first-child').allTextContents(), ['warmest']);
  await run('SELECT * FROM readings');
  await shows('#results .error', 'permission denied');
  await press('warmest', 'Live');
  await shows('#results', '2 rows');
  await db.query(`REVOKE SELECT ON warmest FROM ada; INSERT INTO readings (room) VALUES ('vault')`);
  await shows('#results .error', 'permission denied');
  assert.equal(await page.getByText('vault').count(), 0);
  await page.click('#log-out');
  await shows('#login', 'Log in');

  assert.deepEqual(faults, []);
  await browser.close();
  await db.end();
})();
