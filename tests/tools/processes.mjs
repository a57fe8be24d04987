// Ports and child processes for the tests that need Node.js. Children end with the parent.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import net from 'node:net';
import {setTimeout as sleep} from 'node:timers/promises';

export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const {port} = server.address();
  await once(server.close(), 'close');
  return port;
}

export function start(command, args, options = {}) {
  const child = spawn(command, args.map(String), {stdio: 'ignore', ...options});
  process.on('exit', () => child.kill('SIGKILL'));
  return child;
}

export async function until(what, check) {
  for (const end = Date.now() + 60000; Date.now() < end; await sleep(50))
    if (await check().catch(() => false)) return;
  throw new Error(`it never came true: ${what}`);
}

export async function startCorral(binary, args, adminHost = '127.0.0.1') {
  const [port, adminPort] = [await freePort(), await freePort()];
  const child = start(binary, ['--listen', port, '--admin', `${adminHost}:${adminPort}`, ...args]);
  const corral = {process: child, url: `http://127.0.0.1:${port}`, admin: `http://127.0.0.1:${adminPort}`};
  await until('corral is ready', async () => (await fetch(`${corral.admin}/readyz`)).ok);
  return corral;
}
