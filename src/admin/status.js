'use strict';
// Clients choose the URLs, so everything on the page is set as text.
const SPAN = 60, POLL_MS = 1000, PATIENCE_MS = 2500, SILENCE = 5;
const $ = id => document.getElementById(id);
const sum = numbers => numbers.reduce((a, b) => a + b, 0);
const count = number => Math.round(number).toLocaleString('en');
const rate = number => number < 10 ? number.toFixed(1) : count(number);
const percent = (part, whole, digits = 0) => whole ? (100 * part / whole).toFixed(digits) + '%' : '–';
const megabytes = bytes => rate(bytes / 2 ** 20) + ' MB';
const plain = text => text.replaceAll('`', '');
const clock = () => performance.now() / 1000;
const requestsOf = outcomes => sum(Object.values(outcomes));
const hitsOf = ({hit, shared, stale, coalesced}) => hit + shared + stale + coalesced;

let samples = []; // the last minute's totals; a sample without `rates` begins a new line
const silences = new Map(); // for each upstream, since when it has had requests and answered none
let token = '', contactAt = null, advice = null, isWatching = false, toastTimer;

function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']].find(([size]) => seconds >= size) ?? [.001, 'ms'];
  return seconds ? `${+(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}` : '0 s';
}

// Text that has not changed is left alone, which keeps it selected.
function say(element, text, style) {
  if (element.textContent !== text) element.textContent = text;
  if (style !== undefined) element.className = style;
}

function fillCell(element, cell) {
  const {text, style = '', note, action} = typeof cell === 'string' ? {text: cell} : cell;
  if (action && !element.firstElementChild) element.append(document.createElement('button'));
  say(action ? element.firstElementChild : element, text, style);
  if (action) element.firstElementChild.onclick = action;
  if (note) element.dataset.note = note; else delete element.dataset.note;
}

// A row keeps its element for as long as it is listed. Rows neither come, go nor move while one is
// selected, pointed at or focused, so that a click lands on the URL that was meant.
function list(id, rows, empty) {
  const body = $(id), selection = getSelection();
  const isHeld = body.querySelector('button:is(:hover, :focus-visible)') || (!selection.isCollapsed && body.contains(selection.anchorNode));
  const old = new Map([...body.children].map(row => [row.dataset.key, row]));
  if (!rows.length && empty) rows = [[{text: empty, style: 'soft'}]];
  const elements = rows.map(cells => {
    const key = cells[0].key ?? cells[0].text ?? cells[0];
    const row = old.get(key) ?? document.createElement('tr');
    row.dataset.key = key;
    cells.forEach((cell, index) => fillCell(row.cells[index] ?? row.insertCell(), cell));
    return row;
  });
  if (!isHeld && (elements.length !== old.size || elements.some((row, index) => row !== body.children[index])))
    body.replaceChildren(...elements);
}

// ---- Figures over time

function addSample(status) {
  const {outcomes} = status, last = samples.at(-1);
  const sample = {
    at: clock(), uptime: status.uptime, requests: requestsOf(outcomes), hits: hitsOf(outcomes), stale: outcomes.stale,
    errors: outcomes.error, fetches: sum(status.upstreams.map(upstream => upstream.requests)),
  };
  // A restart sets the totals back, and so does a reload that removes a route.
  const goesOn = last && sample.requests >= last.requests && sample.uptime > Math.max(last.uptime, sample.at - last.at);
  sample.run = goesOn ? last.run : sample.at;
  samples = [...samples.filter(({at}) => at > sample.at - SPAN), sample];
  const minute = growth(SPAN);
  sample.hitRatio = minute.requests ? 100 * minute.hits / minute.requests : null;
  if (goesOn && sample.at - last.at < 3 && !document.body.classList.contains('lost')) {
    const perSecond = name => Math.max(0, sample[name] - last[name]) / (sample.at - last.at);
    sample.rates = {requests: perSecond('requests'), fetches: perSecond('fetches'), waiting: status.waiting, hitRatio: sample.hitRatio};
  }
}

function growth(seconds) {
  const last = samples.at(-1), first = samples.find(({run, at}) => run === last.run && at > last.at - seconds);
  return Object.fromEntries(['at', 'requests', 'hits', 'stale', 'errors', 'fetches'].map(name => [name, last[name] - first[name]]));
}

function plot(id, series, top, label) {
  const picture = $('plot').content.cloneNode(true), svg = picture.querySelector('svg'), now = clock();
  const shown = samples.filter(({at}) => at > now - SPAN);
  if (!top) {
    const most = Math.max(1, ...shown.flatMap(({rates}) => Object.keys(series).map(name => rates?.[name] ?? 0)));
    const step = Math.max(1, 10 ** Math.floor(Math.log10(most)) / 2);
    top = Math.ceil(most / step) * step;
  }
  picture.querySelector('span').textContent = label ?? count(top);
  for (const [name, colour] of Object.entries(series)) {
    const lines = [[]];
    for (const {at, rates} of shown)
      if (rates?.[name] == null) lines.push([]);
      else lines.at(-1).push([100 - 100 * (now - at) / SPAN, 100 - 100 * rates[name] / top]);
    for (const line of lines.filter(line => line.length))
      for (const [shape, points] of [['polygon', [[line[0][0], 100], ...line, [line.at(-1)[0], 100]]], ['polyline', [line[0], ...line]]]) {
        const element = svg.appendChild(document.createElementNS(svg.namespaceURI, shape));
        element.setAttribute('points', points.join(' '));
        element.setAttribute('class', colour);
      }
  }
  $(id).replaceChildren(picture);
}

function plotAll() {
  plot('traffic-plot', {requests: 'blue', fetches: 'amber'});
  plot('hit-plot', {hitRatio: 'green'}, 100, '100%');
  plot('waiting-plot', {waiting: 'amber'});
}

function showTraffic(status) {
  const minute = growth(SPAN), lately = growth(5), {hits, requests} = minute.requests ? minute : samples.at(-1);
  say($('hit-rate'), percent(hits, requests, 1));
  say($('hit-span'), !minute.requests ? 'since the start' : minute.at > SPAN - 3 ? 'in the last minute' : `in the last ${count(minute.at)} s`);
  say($('requests'), lately.at ? rate(lately.requests / lately.at) : '–');
  say($('fetches'), lately.at ? rate(Math.max(0, lately.fetches) / lately.at) : '–');
  say($('waiting'), count(status.waiting));
  say($('connections'), `on ${count(status.connections)} connections`);
  say($('spared'), count(hitsOf(status.outcomes)));
  say($('saved'), duration(status.saved_seconds));
}

// ---- Is all well?

function silenceOf({name, active, requests}) {
  if (!active || silences.get(name)?.requests !== requests) silences.set(name, {requests, since: clock()});
  return clock() - silences.get(name).since;
}

function healthOf(upstream, waiting) {
  const {healthy, addresses, recent_requests: requests, recent_errors: errors, recent_timeouts: timeouts} = upstream;
  const silence = silenceOf(upstream);
  const faults = `${percent(errors, requests)} of its recent requests ${timeouts * 2 > errors ? 'timed out' : 'failed'}`;
  if (upstream.breaker_open) return {text: 'down', style: 'bad', why: 'its breaker is open'};
  if (errors && errors * 2 >= requests) return {text: 'failing', style: 'bad', why: faults};
  // One silent request may be a long poll, unless a crowd waits for it.
  if (silence >= SILENCE)
    return {...Math.max(upstream.active, waiting) > 1 ? {text: 'failing', style: 'bad'} : {text: 'slow', style: 'warn'}, why: `it has answered nothing for ${count(silence)} s`};
  if (errors * 20 > requests) return {text: 'partly failing', style: 'warn', why: faults};
  if (healthy < addresses) return {text: `${healthy}/${addresses} up`, style: healthy ? 'warn' : 'bad', why: 'an address is out of rotation'};
  return {text: `${healthy}/${addresses} up`, style: 'good'};
}

function troublesOf(status, healths) {
  const {requests, errors, stale} = growth(10), troubles = [];
  status.upstreams.forEach(({name}, index) => {
    const {text, style, why} = healths[index];
    if (why) troubles.push([style, `Upstream ${name} is ${text}: ${why}.`]);
  });
  if (requests && (troubles.length || errors * 100 > requests))
    troubles.push(['warn', `In the last 10 s, ${percent(stale, requests)} of answers were stale, and ${percent(errors, requests)} were errors sent by corral.`]);
  if (status.draining) troubles.push(['warn', 'Draining: this instance is finishing its requests, and will exit.']);
  if (status.reload_failed) troubles.push(['warn', 'The last upgrade or reload was refused, so nothing has changed. The log says why.']);
  if (status.fleet?.sharing === false) troubles.push(['warn', 'Redis is lost: this instance fetches for itself, and hears no purges.']);
  return [...troubles.filter(([style]) => style === 'bad'), ...troubles.filter(([style]) => style !== 'bad')];
}

function nextStepOf(status) {
  const requests = requestsOf(status.outcomes), misses = requests - hitsOf(status.outcomes);
  const [reason] = status.reasons.filter(({name}) => !['method', 'bypass'].includes(name)).toSorted((a, b) => b.count - a.count);
  if (!requests) return 'No request has come yet.';
  if (!reason || reason.count * 10 < misses) return `The cache has answered ${percent(hitsOf(status.outcomes), requests)} of all requests.`;
  return plain(`Next: ${percent(reason.count, Math.max(misses, reason.count))} of misses are for the reason “${reason.name}”. ${reason.meaning} ${reason.remedy}`);
}

function showVerdict(style, lines) {
  const box = $('verdict');
  while (box.children.length > lines.length) box.lastChild.remove();
  lines.forEach((line, index) => say(box.children[index] ?? box.appendChild(document.createElement('p')), line));
  box.className = style;
  box.hidden = false;
  document.title = style === 'good' ? 'corral' : '⚠ corral';
}

// ---- Tables

function routeRow({name, outcomes, saved_seconds, top_reason: reason}) {
  const requests = requestsOf(outcomes), fills = outcomes.miss + outcomes.revalidated;
  const why = reason?.count >= fills ? {text: `${reason.name}, ${percent(reason.count, requests)}`, note: reason.remedy === 'None.' ? plain(reason.meaning) : plain(`${reason.meaning} ${reason.remedy}`)}
    : {text: fills ? `new, expired or purged, ${percent(fills, requests)}` : 'none', style: 'soft'};
  return [{text: name, style: 'code'}, count(requests), percent(hitsOf(outcomes), requests, 1), duration(saved_seconds), why];
}

function fleetRows(fleet, self) {
  if (!fleet) return [];
  return [
    [{text: `Redis, ${fleet.size} in the fleet`, key: 'redis'}, fleet.sharing ? {text: 'sharing', style: 'good'} : {text: 'lost', style: 'bad'}],
    ...fleet.purges_pending ? [['Purges waiting for Redis', count(fleet.purges_pending)]] : [],
    ...fleet.instances.toSorted().map(name => [{text: name, style: name === self ? '' : 'soft'}, {text: name === self ? 'this one' : '', style: 'soft'}]),
  ];
}

const rateRow = ({limit, window, count: most, remaining}) =>
  [{text: `max_rate of ${limit}`, key: limit + window, note: `${count(most)} in ${duration(parseFloat(window))}`}, {text: `${count(remaining)} left`, style: remaining ? '' : 'warn'}];

const keyRow = ({url, id}, figure) => [{text: url, key: id, style: 'code'}, figure, {text: 'Purge', action: () => purge({ids: [id]}, url)}];

function show(status) {
  const {warm} = status, healths = status.upstreams.map(upstream => healthOf(upstream, status.waiting));
  addSample(status);
  const troubles = troublesOf(status, healths);
  showVerdict(troubles[0]?.[0] ?? 'good', troubles.length ? troubles.map(([, line]) => line) : ['All is well.', nextStepOf(status)]);
  say($('about'), `${status.instance} · up ${duration(status.uptime)}`);
  showTraffic(status);
  list('upstreams', [...status.upstreams.map(({name, active, slots, queued}, index) =>
    [{text: name, note: slots ? `${count(active)} of ${count(slots)} slots in use, ${count(queued)} queued` : `${count(active)} under way`}, {...healths[index], note: healths[index].why}]), ...status.rates.map(rateRow)]);
  list('fleet', fleetRows(status.fleet, status.instance), 'No Redis: this instance runs on its own memory.');
  list('cache', [
    ['Entries', count(status.entries)],
    ['Memory', `${megabytes(status.memory_used)} of ${megabytes(status.memory)}`],
    ['Shared a fetch', count(status.outcomes.coalesced)],
    ['Served stale', count(status.outcomes.stale)],
    ...warm.total ? [['Warm-up', `${count(warm.done)} of ${count(warm.total)}`]] : [],
  ]);
  list('routes', status.routes.map(routeRow), 'No requests yet.');
  list('hottest', status.hottest.map(key => keyRow(key, rate(key.per_second) + '/s')), 'No recent requests.');
  list('slowest', status.slowest.map(key => keyRow(key, duration(key.seconds))), 'No recent fetches.');
  list('reasons', status.reasons.toSorted((a, b) => b.count - a.count).slice(0, 6)
    .map(reason => [{text: reason.name, note: plain(reason.meaning)}, count(reason.count)]), 'None so far.');
}

// ---- Advice

function findingRow({pattern, origin_time_share, route, advised, share_by, ttl_seconds, hit_ratio, remarks}) {
  const how = [share_by && `share_by = ${share_by}`, `ttl = ${duration(ttl_seconds)}`, !advised && 'to merge by hand'].filter(Boolean).join(', ');
  return [{text: pattern, style: 'code', note: route ? how : plain(remarks.split('\n')[0])},
    route ? {text: `${percent(hit_ratio, 1)} hits`, style: 'green'} : {text: 'no change', style: 'soft'},
    {text: `${percent(origin_time_share, 1)} of origin time`, style: 'soft wide'}];
}

async function showAdvice({state, number, elapsed_seconds, duration_seconds, requests}) {
  isWatching = state === 'watching' || state === 'thinking';
  if (state !== 'done') advice = null;
  else if (advice?.number !== number) advice = await call('advice');
  const result = advice?.result;
  say($('watch'), isWatching ? 'Stop and advise' : 'Watch the traffic');
  $('watch-for').hidden = isWatching;
  Object.assign($('watch-progress'), {hidden: !isWatching, max: duration_seconds || 1, value: elapsed_seconds});
  say($('watch-state'), isWatching ? `Watched ${duration(elapsed_seconds)} of ${duration(duration_seconds)}; ${count(requests)} requests reached the origin.`
    : result ? `In ${duration(result.watched_seconds)}, ${count(result.requests)} requests reached the origin. The advised routes would spare it ${percent(result.hit_ratio, 1)} of them. ${result.remarks}`
    : state === 'none' ? 'corral can compare the origin’s answers for a while, and write the routes that are safe to cache. Watching changes no answer.'
    : 'corral ran out of memory.');
  list('findings', result?.patterns.slice(0, 8).map(findingRow) ?? []);
  $('advised').hidden = !result;
  say($('advised-conf'), result?.conf.trim() ?? '');
}

// ---- Calls

async function call(path, body, patience = 30000) {
  const headers = {'Content-Type': 'application/json', ...token && {Authorization: 'Bearer ' + token}};
  const response = await fetch(path, {method: body ? 'POST' : 'GET', headers, body: JSON.stringify(body), signal: AbortSignal.timeout(patience)})
    .catch(() => { throw new Error('corral did not answer.'); });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), {status: response.status});
  return answer;
}

function showLoss(error) {
  const isRefused = error.status === 401 || error.status === 403;
  $('login').hidden = error.status !== 401;
  document.querySelector('main').hidden = isRefused || !contactAt;
  document.body.classList.add('lost');
  say($('state'), isRefused ? 'locked' : 'lost contact', isRefused ? 'warn' : 'bad');
  if (isRefused) showVerdict('bad', [`Refused: ${error.message}.`]);
  else showVerdict('bad', ['Lost contact with corral.', contactAt ? `The figures below are from ${contactAt.toLocaleTimeString()}, and are out of date.` : 'Trying again.']);
  $('verdict').hidden = error.status === 401;
}

async function refresh() {
  try {
    const status = await call('status', undefined, PATIENCE_MS);
    show(status);
    contactAt = new Date();
    $('login').hidden = true;
    document.querySelector('main').hidden = false;
    document.body.classList.remove('lost');
    say($('state'), status.draining ? 'draining' : 'live', status.draining ? 'warn' : 'good');
    await showAdvice(status.advice);
  } catch (error) {
    showLoss(error);
  }
  plotAll();
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

function toast(text, style) {
  say($('purged'), text, style);
  $('purged').hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $('purged').hidden = true, 8000);
}

async function purge(what, name) {
  try {
    const {pending} = await call('purge', {...what, soft: $('soft').checked});
    toast(`Purged ${name}${$('soft').checked ? ', softly' : ''}${pending ? ' here; the fleet follows when Redis returns' : ''}`, 'good');
  } catch (error) {
    toast(`Not purged: ${error.message}`, 'bad');
  }
}

function onSubmit(id, action) {
  $(id).onsubmit = event => {
    event.preventDefault();
    action();
  };
}

onSubmit('login-form', async () => {
  token = $('token').value.trim();
  say($('refusal'), '');
  try {
    await call('status');
    await refresh();
  } catch (error) {
    token = '';
    say($('refusal'), error.status === 401 ? 'That token is wrong.' : error.message);
    $('token').select();
  }
});

onSubmit('purge', () => {
  const kind = $('kind').value, name = $('name').value.trim();
  const isAll = kind === 'all' || (kind === 'prefixes' && /^(\w+:\/\/[^/]*)?[/.]*$/.test(name));
  if (kind === 'urls' && /=\*\*\*|\.\.\.$/.test(name)) toast('Not purged: that URL is masked or cut short. Use the Purge button on its row.', 'bad');
  else if (!isAll || confirm(`Purge everything${kind === 'all' ? '' : ' under ' + name}, on every instance?`))
    purge({[kind]: kind === 'all' || [name]}, {urls: name, tags: `the tag ${name}`, prefixes: `all under ${name}`, all: 'everything'}[kind]);
});

onSubmit('advise', () => call('advice', isWatching ? {stop: true} : {for: $('watch-for').value}).then(showAdvice, error => toast(error.message, 'bad')));

onSubmit('explain', async () => {
  const headers = $('headers').value.split('\n').map(line => line.trim()).filter(Boolean);
  list('explanation', []);
  try {
    const {stored, reason, meaning, remedy, ...facts} = await call('explain',
      {url: $('url').value.trim(), method: $('method').value, headers, ...!$('body').hidden && {body: $('body').value}});
    say($('explained'), plain(`${stored ? `Stored, and ${facts.state}.` : 'Not stored.'} ${meaning ?? ''}`), stored ? 'good' : 'warn');
    list('explanation', Object.entries({remedy: remedy && plain(remedy), reason, ...facts, state: null, key: null})
      .filter(([, value]) => value != null && String(value))
      .map(([name, value]) => [name.replace('_seconds', '').replaceAll('_', ' '), name.endsWith('_seconds') ? (value < 0 ? '−' : '') + duration(Math.abs(value)) : [value].flat().join(', ')]));
  } catch (error) {
    say($('explained'), error.message, 'bad');
  }
});

$('method').onchange = () => $('body').hidden = !['POST', 'QUERY'].includes($('method').value);

$('kind').onchange = () => {
  $('name').disabled = $('kind').value === 'all';
  $('name').placeholder = {urls: '/products/42', tags: 'product-42', prefixes: '/products/'}[$('kind').value] ?? '';
};

poll();
