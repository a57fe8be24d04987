// Usage: run.mjs CORRAL SUITE
// Runs the public HTTP caching suite (https://cache-tests.fyi) against corral's default settings.
import {execFileSync} from 'node:child_process';
import {readFileSync} from 'node:fs';
import {resolve} from 'node:path';
import {freePort, start, startCorral, until} from '../tools/processes.mjs';

const [binary, suite] = process.argv.slice(2).map(path => resolve(path));
const here = name => new URL(name, import.meta.url).pathname;

async function runSuite() {
  const port = await freePort();
  const env = {...process.env, npm_config_protocol: 'http', npm_config_port: port, npm_config_pidfile: 'server.pid'};
  start('node', ['-r', here('loopback.cjs'), 'server/server.mjs'], {cwd: suite, env});
  await until('the server listens', () => fetch(`http://127.0.0.1:${port}/`));
  const corral = await startCorral(binary, ['--upstream', `http://127.0.0.1:${port}`]);
  return JSON.parse(execFileSync('node', ['--no-warnings', 'cli.mjs'],
    {cwd: suite, env: {...env, npm_config_base: corral.url, npm_package_config_id: ''}}));
}

const results = await runSuite();
const groups = (await import(`${suite}/tests/index.mjs`)).default;
const tests = new Map(groups.flatMap(group => group.tests).map(test => [test.id, test]));
const passes = id => results[id] === true && (tests.get(id).depends_on ?? []).every(passes);
const excepted = new Set([...readFileSync(here('exceptions.md'), 'utf8').matchAll(/^- `(.+)`$/gm)].map(match => match[1]));

let surprises = 0;
for (const kind of ['required', 'optimal']) {
  const counted = [...tests.values()].filter(test =>
    (test.kind ?? 'required') === kind && !test.browser_only && !test.id.startsWith('surrogate'));
  for (const {id} of counted.filter(test => passes(test.id) === excepted.has(test.id))) {
    console.log(passes(id) ? `${id} passes, and is listed as an exception` : `FAILED ${kind} ${id}: ${results[id]}`);
    surprises++;
  }
  console.log(`${kind}: ${counted.filter(test => passes(test.id)).length} of ${counted.length} pass`);
}
process.exit(surprises ? 1 : 0);
