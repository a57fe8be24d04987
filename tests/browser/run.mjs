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

async function startOrigin() {
  const server = http.createServer(async ({url}, response) => {
    await sleep((url.startsWith('/search') ? 900 : url.startsWith('/products') ? 150 : 30) * (1 + Math.random()));
    const control = {'/cart': 'private', '/time': 'no-store'}[url] ?? 'max-age=20';
    response.writeHead(200, url === '/menu' ? {} : {'Cache-Control': control}).end(String(Math.random()));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

function sendTraffic(port) {
  const get = path => http.get({host: '127.0.0.1', port, path}, response => response.resume());
  const pick = list => list[Math.floor(Math.random() ** 2 * list.length)];
  setInterval(() => {
    for (let i = 0; i < 14 + 6 * Math.sin(Date.now() / 5000); i++)
      get(i % 3 ? `/products/${Math.floor(200 ** Math.random())}` : '/products/trending');
    get(pick(['/cart', '/menu', '/time', `/search?q=${pick(['saddle', 'lasso', 'boots', 'spurs'])}`]));
  }, 25);
  return get;
}

async function checkPage(page, corral, get) {
  const faults = [];
  page.on('pageerror', error => faults.push(error));
  page.on('request', request => /^data:/.test(request.url()) || request.url().startsWith(corral.admin) || faults.push(request.url()));
  await page.goto(corral.admin);
  for (const [id, text] of Object.entries({hottest: '/products/trending', slowest: '/search', reasons: 'private', upstreams: '1/1 up', fleet: '3 in the fleet', 'hit-rate': '%'}))
    await page.locator('#' + id, {hasText: text}).waitFor();
  await sleep(1000 * (process.env.RUN_FOR ?? 0));
  for (const colorScheme of ['dark', 'light']) {
    await page.emulateMedia({colorScheme});
    await page.screenshot({path: `status-${colorScheme}.png`, fullPage: true});
  }

  const hostile = setInterval(() => get(markup), 2);
  await page.locator('#hottest', {hasText: markup}).waitFor();
  clearInterval(hostile);
  assert.equal(await page.locator('img').count(), 0);

  const body = async () => (await fetch(corral.url + '/kept')).text();
  const before = await body();
  await page.fill('#name', 'nonsense');
  await page.click('#purge button');
  await page.locator('#purged', {hasText: 'must be a path'}).waitFor();
  await page.fill('#name', '/kept');
  await page.click('#purge button');
  await page.locator('#purged', {hasText: 'Purged'}).waitFor();
  assert.notEqual(await body(), before);
  assert.deepEqual(faults, []);
}

async function checkToken(page, exposed) {
  await page.goto(exposed.admin);
  await page.fill('#token', 'sesame');
  await page.click('#login button');
  await page.locator('#state', {hasText: 'live'}).waitFor();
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
writeFileSync('tls.conf', `[server]\nlisten_tls = ${tlsPort}\ntls_certificate = site.pem\ntls_key = site.key`);
writeFileSync('token.conf', '[admin]\ntoken = sesame');
const shared = ['--upstream', await startOrigin(), '--redis', `redis://127.0.0.1:${redisPort}`];
const corral = await startCorral(binary, ['-c', 'tls.conf', ...shared]);
const exposed = await startCorral(binary, ['-c', 'token.conf', ...shared], '0.0.0.0');
await startCorral(binary, shared);

const browser = await chromium.launch({executablePath: shell('command -v chromium'), args: ['--no-proxy-server']});
const page = await browser.newPage({viewport: {width: 1240, height: 700}, ignoreHTTPSErrors: true});
await checkPage(page, corral, sendTraffic(new URL(corral.url).port));
await checkToken(page, exposed);
await checkHttp2AndOtherSites(page, corral, tlsPort);
await browser.close();
await checkPrometheus(corral);
console.log('the status page, HTTP/2 in Chromium and Prometheus all work');
process.exit(0);
