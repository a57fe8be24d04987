// Usage: run.mjs CORRAL FOLDER
// The status page and HTTP/2 in Chromium, and the metrics in Prometheus. It leaves screenshots in
// FOLDER, taken after RUN_FOR seconds of traffic.
import assert from 'node:assert/strict';
import {execSync} from 'node:child_process';
import {once} from 'node:events';
import {readFileSync, rmSync, writeFileSync} from 'node:fs';
import http from 'node:http';
import {createRequire} from 'node:module';
import {resolve} from 'node:path';
import {setTimeout as sleep} from 'node:timers/promises';
import {freePort, start, startCorral, until} from '../tools/processes.mjs';

const [binary, folder] = process.argv.slice(2).map(path => resolve(path));
const {chromium} = createRequire(folder + '/')('playwright-core');
const here = name => new URL(name, import.meta.url).pathname;
const shell = (command, input) => execSync(command, {input, encoding: 'utf8', stdio: 'pipe'}).trim();
const markup = '/products/<img/src=x/onerror=document.title=1>';
process.chdir(folder);

// While `origin.fault` is set, it answers 503 or hangs.
async function startOrigin() {
  const origin = {fault: null};
  const server = http.createServer(async ({url}, response) => {
    if (origin.fault || url === '/never') return origin.fault === 503 && response.writeHead(503).end();
    await sleep((url.startsWith('/search') ? 900 : url.startsWith('/products') ? 150 : 30) * (1 + Math.random()));
    const control = {'/cart': 'private', '/time': 'no-store'}[url] ?? 'public, max-age=3600';
    if (/^\/(menu|categories)/.test(url)) return response.end(url);
    response.writeHead(200, {'Cache-Control': control}).flushHeaders();
    if (url === '/export') await sleep(1200);
    response.end(String(Math.random()));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return Object.assign(origin, {url: `http://127.0.0.1:${server.address().port}`});
}

const getter = corral => path => http.get(corral.url, {path}, response => response.resume()).on('error', () => {});
const textAt = async (corral, path) => (await fetch(corral.url + path)).text();
// The message about a purge hides itself again, which a busy machine may not outrun.
const see = (page, selector, hasText) =>
  page.locator(selector, {hasText}).first().waitFor({state: selector === '#purged' ? 'attached' : 'visible'});
// To a browser and to corral alike, this name is not loopback.
const STRANGE_HOST = 'corral.test';
const byStrangeName = corral => corral.admin.replace('127.0.0.1', STRANGE_HOST);

async function whileAsking(corral, path, gap, action) {
  const timer = setInterval(() => getter(corral)(path), gap);
  await action();
  clearInterval(timer);
}

function sendTraffic(corral) {
  const get = getter(corral), pick = list => list[Math.floor(Math.random() ** 2 * list.length)];
  get('/export');
  return setInterval(() => {
    for (let i = 0; i < 14 + 6 * Math.sin(Date.now() / 5000); i++)
      get(i % 3 ? `/products/${Math.floor(200 ** Math.random())}` : '/products/trending');
    get(pick(['/menu', `/categories/${pick([1, 2, 3, 4, 5, 6])}`, '/cart', '/time', `/search?q=${pick(['saddle', 'lasso', 'boots', 'spurs'])}`]));
  }, 25);
}

async function checkOverview(page) {
  for (const [id, text] of Object.entries({
    verdict: /All is well.*of misses are for the reason “no-lifetime”/, hottest: '/products/trending', slowest: /\d m?s/, reasons: 'private', upstreams: /1\/1 up.*max_rate of route \/partner.* left/,
    fleet: '3 in the fleet', 'hit-rate': '%', routes: /GET \/products\/\{id\}.*%.*no-lifetime/, saved: /[1-9]/,
  })) await see(page, '#' + id, text);
}

async function checkAdviceAndExplain(page, corral) {
  await page.selectOption('#watch-for', '1h');
  await page.click('#watch');
  await see(page, '#watch-state', 'Watched');
  await Promise.all(['/menu', '/categories/1', '/categories/2', '/categories/3'].map(async path => {
    for (let i = 0; i < 50; i++) await textAt(corral, path);
  }));
  await see(page, '#watch-state', /Watched (([6-9]|\d\d)[.\d]* s|[.\d]+ min)/);
  await sleep(1000 * (process.env.RUN_FOR ?? 0));
  await page.click('#watch');
  await see(page, '#findings', '/categories/{id}');
  assert.match(await page.textContent('#advised-conf'), /^\[route GET \/menu\{\$\}\]\nttl = /m);
  await page.fill('#url', '/menu');
  await page.click('#explain button');
  await see(page, '#explained', 'Not stored. The origin stated no lifetime.');
  await see(page, '#explanation', 'max-age');
}

async function takePictures(page) {
  for (const [size, width] of [['phone', 375], ['desk', 1280]])
    for (const colorScheme of ['dark', 'light']) {
      await page.setViewportSize({width, height: 800});
      await page.emulateMedia({colorScheme});
      await page.screenshot({path: `status-${size}-${colorScheme}.png`, fullPage: true});
    }
  // This one is for docs/status.png.
  const routes = await page.locator('section:has(#routes)').boundingBox();
  const bottom = routes.y + routes.height + await page.evaluate(() => scrollY);
  await page.screenshot({path: 'status.png', fullPage: true, clip: {x: 0, y: 0, width: 1280, height: bottom + 10}});
}

// The URL is masked, cut short and full of markup.
async function checkAwkwardKey(page, corral) {
  const path = `${markup}?api_key=sesame&more=${'x'.repeat(200)}`, row = page.locator('#hottest tr', {hasText: markup});
  const body = () => new Promise(done => http.get(corral.url, {path}, response => response.once('data', data => done(String(data)))));
  const asking = setInterval(() => getter(corral)(path), 20);
  await row.waitFor();
  assert.equal(await page.locator('img').count(), 0);
  assert.doesNotMatch(await page.textContent('main'), /sesame/);

  await page.setViewportSize({width: 375, height: 800});
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  assert.ok(await row.locator('td').first().evaluate(cell => cell.scrollWidth <= cell.clientWidth && cell.clientHeight > 60));
  await page.setViewportSize({width: 1280, height: 800});

  const shown = await row.locator('td').first().evaluate(cell => getSelection().selectAllChildren(cell) ?? cell.textContent);
  for (let i = 0; i < 3; i++) await page.waitForResponse(/status$/);
  assert.equal(await page.evaluate(() => String(getSelection()).trim()), shown);

  const before = await body();
  assert.equal(await body(), before);
  await row.locator('button').click();
  await see(page, '#purged', 'Purged ' + shown);
  assert.notEqual(await body(), before);
  clearInterval(asking);
  await page.fill('#name', shown);
  await page.click('#purge button');
  await see(page, '#purged', 'masked or cut short');
}

async function checkPurgeForm(page, corral) {
  const body = () => textAt(corral, '/kept');
  const purge = async (kind, name) => {
    await page.selectOption('#kind', kind);
    await page.fill('#name', name);
    await page.click('#purge button');
  };
  const before = await body();
  await purge('urls', 'nonsense');
  await see(page, '#purged', 'must be a path');
  const question = new Promise(done => page.once('dialog', dialog => dialog.dismiss().then(() => done(dialog.message()))));
  await purge('prefixes', '/');
  assert.match(await question, /Purge everything/);
  assert.equal(await body(), before);
  await purge('urls', '/kept');
  await see(page, '#purged', 'Purged /kept');
  assert.notEqual(await body(), before);
}

async function checkToken(page, exposed, tokenless) {
  await page.goto(byStrangeName(tokenless));
  await see(page, '#verdict', 'set [admin] token');
  await page.goto(byStrangeName(exposed));
  assert.equal(await page.evaluate(() => isSecureContext), false);
  await page.fill('#token', 'barley');
  await page.click('#login button');
  await see(page, '#refusal', 'That token is wrong');
  assert.ok(await page.isHidden('main'));
  await page.fill('#token', 'sesame');
  await page.click('#login button');
  await see(page, '#state', 'live');
  await page.fill('#name', '/kept');
  await page.click('#purge button');
  await see(page, '#purged', 'Purged /kept');
}

// Idle seconds neither plot as 0% nor move the ratio.
async function checkLightTraffic(page, corral) {
  await page.goto(corral.admin);
  await see(page, '#verdict', 'No request has come yet');
  for (let i = 0; i < 4; i++) await textAt(corral, '/kept');
  await see(page, '#hit-rate', '75.0%');
  for (let i = 0; i < 3; i++) await page.waitForResponse(/status$/);
  assert.equal(await page.textContent('#hit-rate'), '75.0%');
  assert.equal(await page.textContent('#spared'), '3');
  await page.waitForFunction(() =>
    /,25 [\d.]+,25$/.test([...document.querySelectorAll('#hit-plot polyline')].at(-1)?.getAttribute('points')));
}

async function checkSlowest(page, corral) {
  await Promise.all([textAt(corral, '/export'), textAt(corral, '/never')]);
  for (const path of ['/export', '/never']) await see(page, '#slowest tr', new RegExp(`${path}[\\d.]+ s`));
}

async function checkTrouble(page, corral, origin) {
  corral.process.kill('SIGSTOP');
  await see(page, '#verdict', /Lost contact.*out of date/);
  assert.ok(await page.locator('.live').first().evaluate(card => getComputedStyle(card).opacity < 1));
  corral.process.kill('SIGCONT');
  await page.locator('#traffic-plot polyline.blue').nth(1).waitFor({state: 'attached'});

  origin.fault = 'hang';
  await whileAsking(corral, '/cart', 200, () => see(page, '#verdict', 'default is failing: it has answered nothing'));
  origin.fault = 503;
  await whileAsking(corral, '/time', 50, () => see(page, '#verdict', /default is failing: \d+% of its recent requests failed.*stale/));
  await page.screenshot({path: 'status-failing.png'});

  writeFileSync('lone.conf', 'nonsense');
  corral.process.kill('SIGHUP');
  await see(page, '#verdict', 'reload was refused');
  corral.process.kill('SIGTERM');
  await see(page, '#verdict', 'Draining');
  corral.process.kill('SIGKILL');
  await once(corral.process, 'exit');
  await see(page, '#state', 'lost contact');
  writeFileSync('lone.conf', '');
  start(binary, corral.process.spawnargs.slice(1));
  await see(page, '#verdict', /All is well.*No request has come yet/);
}

async function checkHttp2AndOtherSites(page, corral, tlsPort) {
  const purges = async () => (await (await fetch(corral.admin + '/metrics')).text()).match(/^corral_purges_total .*/m)[0];
  await page.goto(`https://127.0.0.1:${tlsPort}/kept`);
  assert.equal(await page.evaluate(() => performance.getEntriesByType('navigation')[0].nextHopProtocol), 'h2');
  const before = await purges();
  await page.goto(corral.url + '/kept');
  await page.evaluate(admin => Promise.allSettled(['cors', 'no-cors'].map(mode =>
    fetch(admin + '/purge', {mode, method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{"all":true}'}))), corral.admin);
  assert.equal(await purges(), before);
}

async function checkPrometheus(corral) {
  const metrics = await (await fetch(corral.admin + '/metrics')).text();
  shell('promtool check metrics', metrics);
  shell(`promtool test rules ${here('alerts_test.yml')}`);
  for (const [name] of readFileSync(here('../../conf/alerts.yml'), 'utf8').matchAll(/corral_\w+/g))
    assert.match(metrics, new RegExp(`^${name}[ {]`, 'm'));
  const address = `127.0.0.1:${await freePort()}`;
  rmSync('data', {recursive: true, force: true});
  writeFileSync('prometheus.yml', JSON.stringify({scrape_configs: [
    {job_name: 'corral', scrape_interval: '1s', static_configs: [{targets: [new URL(corral.admin).host]}]}]}));
  start('prometheus', ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`]);
  await until('Prometheus has scraped', async () =>
    (await (await fetch(`http://${address}/api/v1/query?query=corral_requests_total>0`)).json()).data.result.length);
}

const [redisPort, tlsPort] = [await freePort(), await freePort()];
start('redis-server', ['--bind', '127.0.0.1', '--port', redisPort, '--save', '']);
shell('openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -out site.pem -keyout site.key');
writeFileSync('tls.conf', `[server]\nlisten_tls = ${tlsPort}\ntls_certificate = site.pem\ntls_key = site.key
[route GET /products/{id}]\n[route /search]\n[route /cart]\n[route /partner]\nmax_rate = 10000/d\n[route /]`);
writeFileSync('token.conf', '[admin]\ntoken = sesame');
const origin = await startOrigin();
writeFileSync('lone.conf', `[server]\nshutdown_delay = 10m
[upstream hasty]\nurl = ${origin.url}\nfirst_byte_timeout = 1200ms\n[route /never]\nupstream = hasty`);
const shared = ['--upstream', origin.url, '--redis', `redis://127.0.0.1:${redisPort}`];
const corral = await startCorral(binary, ['-c', 'tls.conf', ...shared]);
// A listener on every address trusts nobody, though the test reaches it through loopback.
const exposed = await startCorral(binary, ['-c', 'token.conf', ...shared], '0.0.0.0');
const lone = await startCorral(binary, ['-c', 'lone.conf', '--upstream', origin.url]);
await startCorral(binary, shared);

const browser = await chromium.launch({executablePath: shell('command -v chromium'),
  args: ['--no-proxy-server', `--host-resolver-rules=MAP ${STRANGE_HOST} 127.0.0.1`]});
const page = await browser.newPage({viewport: {width: 1280, height: 800}, ignoreHTTPSErrors: true});
page.setDefaultTimeout(120000);
const faults = [];
page.on('pageerror', error => faults.push(error));
page.on('request', request => /^(data:|https?:\/\/(127\.0\.0\.1|corral\.test):)/.test(request.url()) || faults.push(request.url()));
await page.goto(corral.admin);
const traffic = sendTraffic(corral);
await checkOverview(page);
await checkAdviceAndExplain(page, corral);
await takePictures(page);
clearInterval(traffic);
await checkAwkwardKey(page, corral);
await checkPurgeForm(page, corral);
await checkToken(page, exposed, corral);
await checkHttp2AndOtherSites(page, corral, tlsPort);
await checkLightTraffic(page, lone);
await checkSlowest(page, lone);
await checkTrouble(page, lone, origin);
assert.deepEqual(faults, []);
await browser.close();
await checkPrometheus(corral);
console.log('the status page, HTTP/2 in Chromium and Prometheus all work');
process.exit(0);
