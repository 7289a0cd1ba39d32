// Logins, the lists and the SQL box. Data reaches the page only as text nodes.
import { drawGraph } from './graph.js';
import { Result, element } from './results.js';

const REFRESH_MS = 1000;
const PLOTTED_POINTS = 2000;

const byId = (id) => document.getElementById(id);
let running = null;
let lists = '';

async function call(path, body, signal) {
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    headers: { 'Content-Type': 'application/json', Authorization: `Bearer ${sessionStorage.token}` },
    body: body && JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  if (response.status === 401) showLogin();
  throw new Error((await response.json()).error);
}

function showLogin() {
  sessionStorage.removeItem('token');
  running?.abort();
  lists = byId('sql').value = byId('trouble').textContent = '';
  for (const id of ['results', 'graph', 'sources', 'relations']) byId(id).replaceChildren();
  showConsole(false);
}

function showConsole(isShown) {
  document.querySelector('main').hidden = byId('account').hidden = !isShown;
  byId('login').hidden = isShown;
}

async function logIn(user, password) {
  sessionStorage.token = (await (await call('login', { user, password })).json()).token;
  await refresh();
}

async function refresh() {
  const token = sessionStorage.token;
  if (!token) return;
  try {
    const overview = await (await call('overview')).json();
    if (token !== sessionStorage.token) return;
    byId('trouble').textContent = '';
    byId('user').textContent = overview.user;
    byId('sources').replaceChildren(...orNone(overview.sources.map(sourceItem)));
    // Drawing the buttons again would take the focus from them.
    const current = JSON.stringify(overview.relations.map(({ name, kind, error }) => [name, kind, error]));
    if (current !== lists) byId('relations').replaceChildren(...orNone(overview.relations.map(relationItem)));
    lists = current;
    showConsole(true);
    drawGraph(byId('graph'), overview.relations);
  } catch (error) {
    if (sessionStorage.token) byId('trouble').textContent = `No answer from the server: ${error.message}`;
  }
}

const orNone = (items) => (items.length ? items : [element('li', 'note', 'None')]);
const errorOf = ({ error }) => (error ? [element('span', 'error', error)] : []);

function sourceItem(source) {
  const lag = source.lag ? `${source.lag.toLocaleString('en')} bytes behind` : 'no lag';
  const note = element('span', 'note', `${source.connector}, ${lag}`);
  note.title = source.offset ?? '';
  return element('li', '', element('strong', '', source.name), note, ...errorOf(source));
}

function relationItem(relation) {
  const button = (className, label, sql) => {
    const made = element('button', className, label);
    made.onclick = () => run((byId('sql').value = sql));
    return made;
  };
  const time = { archive: 'ts', rollup: 'window_start' }[relation.kind];
  const latest = `SELECT * FROM ${relation.sql} ORDER BY ${time} DESC LIMIT ${PLOTTED_POINTS}`;
  return element(
    'li', '',
    button('', relation.name, `SELECT * FROM ${relation.sql} LIMIT 100`),
    element('span', 'note', relation.kind),
    time ? button('side', 'Plot', latest) : button('side', 'Live', `SUBSCRIBE TO ${relation.sql}`),
    ...errorOf(relation),
  );
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split('\n');
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function run(sql) {
  running?.abort();
  const own = (running = new AbortController());
  const results = element('div');
  byId('results').replaceChildren(results);
  byId('stop').disabled = false;
  const say = (className, text) => results.append(element('p', className, text));
  let result = null;
  try {
    for await (const line of linesOf(await call('sql', { sql }, own.signal))) {
      if (line.rows) result.add(line.rows);
      else if ('version' in line) result.endVersion(line.version);
      else result?.finish();
      if (line.columns) results.append((result = new Result(line.columns, line.live)).node);
      if (line.done || line.warning) say(line.done ? 'done' : 'note', line.done ?? line.warning);
      if (line.error) say('error', `${line.error} (${line.code})`);
      if (line.position) pointAt([...sql].slice(0, line.position - 1).join('').length);
    }
  } catch (error) {
    say(own.signal.aborted ? 'note' : 'error', own.signal.aborted ? 'Stopped' : error.message);
  }
  own.abort();
  result?.finish();
  if (running === own) byId('stop').disabled = true;
}

function pointAt(offset) {
  const box = byId('sql');
  box.focus();
  box.setSelectionRange(offset, offset + (/^\w+/.exec(box.value.slice(offset))?.[0].length ?? 1));
}

byId('run').onclick = () => run(byId('sql').value);
byId('stop').onclick = () => running?.abort();
byId('sql').onkeydown = (event) => {
  if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) run(byId('sql').value);
};
byId('log-out').onclick = () => call('logout', {}).finally(showLogin);
byId('login').onsubmit = async (event) => {
  event.preventDefault();
  const { user, password } = event.target.elements;
  byId('refusal').textContent = '';
  await logIn(user.value, password.value).catch((error) => (byId('refusal').textContent = error.message));
  password.value = '';
};

// Until root has a password, it needs none from the server's own machine.
if (!sessionStorage.token) await logIn('root', '').catch(showLogin);
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
