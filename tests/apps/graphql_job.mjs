// Usage: graphql_job.mjs CORRAL
// Apollo Client and urql, with automatic persisted queries, against Apollo Server and Yoga. Between
// them stand two instances with conf/graphql.conf and one Redis, which take requests in turn.
import assert from 'node:assert/strict';
import {createHash} from 'node:crypto';
import {once} from 'node:events';
import {mkdtempSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {tmpdir} from 'node:os';
import {join, resolve} from 'node:path';
import {freePort, start, startCorral, until} from '../tools/processes.mjs';
import {servers} from './graphql_servers.mjs';

const require = createRequire(resolve('build/graphql') + '/');
const POST = 'query Post($id: ID!) { post(id: $id) { id likes } }';
const POSTS = 'query Posts { posts { id likes } }';
const LIKE = 'mutation Like($id: ID!) { like(id: $id) { id likes } }';
const ADD = 'mutation Add { add { id likes } }';

// A client is a function of a document and its variables, which gives the data or throws.
const clients = {
  'Apollo Client'(fetch, usesGet) {
    const {ApolloClient, HttpLink, InMemoryCache, gql} = require('@apollo/client');
    const {PersistedQueryLink} = require('@apollo/client/link/persisted-queries');
    const sha256 = text => createHash('sha256').update(text).digest('hex');
    const link = new PersistedQueryLink({sha256, useGETForHashedQueries: usesGet}).concat(new HttpLink({uri: '/graphql', fetch}));
    const client = new ApolloClient({link, cache: new InMemoryCache()});
    return async (text, variables) => (await (text.startsWith('mutation')
      ? client.mutate({mutation: gql(text), variables})
      : client.query({query: gql(text), variables, fetchPolicy: 'network-only'}))).data;
  },
  urql(fetch, usesGet) {
    const {Client, cacheExchange, fetchExchange} = require('@urql/core');
    const {persistedExchange} = require('@urql/exchange-persisted');
    const persisted = persistedExchange({preferGetForPersistedQueries: usesGet, enableForMutation: true});
    const client = new Client({url: '/graphql', fetch, preferGetMethod: usesGet, requestPolicy: 'network-only',
                               exchanges: [cacheExchange, persisted, fetchExchange],
                               fetchOptions: {headers: {'Apollo-Require-Preflight': '1'}}});
    return async (text, variables) => {
      const {data, error} = await client[text.startsWith('mutation') ? 'mutation' : 'query'](text, variables);
      if (error) throw error;
      return data;
    };
  }};

const folder = mkdtempSync(join(tmpdir(), 'corral-graphql-'));
process.on('exit', () => rmSync(folder, {recursive: true}));

async function metric(corral, name) {
  const lines = (await (await fetch(`${corral.admin}/metrics`)).text()).split('\n');
  return Number(lines.find(line => line.startsWith(`corral_${name} `)).split(' ')[1]);
}

// `option` is a line that the conf has commented out.
async function startFleet(origin, option) {
  const port = await freePort(), conf = join(folder, 'conf');
  const redis = start('redis-server', ['--bind', '127.0.0.1', '--port', port, '--save', ''], {cwd: folder});
  const text = readFileSync('conf/graphql.conf', 'utf8');
  assert(!option || text.includes(`# ${option}`));
  writeFileSync(conf, option ? text.replace(`# ${option}`, option) : text);
  const args = ['-c', conf, '--upstream', origin.url, '--redis', `redis://127.0.0.1:${port}`, '--workers', 1];
  const fleet = await Promise.all([1, 2].map(() => startCorral(process.argv[2], args)));
  for (const corral of fleet) await until('it shares', async () => await metric(corral, 'redis_up') === 1);
  const children = [...fleet.map(corral => corral.process), redis];
  return {fleet, stop: () => Promise.all(children.map(child => (child.kill('SIGKILL'), once(child, 'exit'))))};
}

// A purge reaches the other instance a moment after the writer has had its answer.
const settle = ([one, other]) => until('both have had every purge',
  async () => await metric(one, 'purges_total') === await metric(other, 'purges_total'));

const jobs = {
  async 'by default'({ask, blog, sent, settle}) {
    for (let i = 0; i < 6; i++) assert.equal((await ask(POST, {id: 1})).post.likes, 0);
    // A text that went by POST fills nothing for a hash that goes by GET.
    const warm = blog.runs.post;
    assert(warm <= 2, `${warm} of 6 equal queries ran`);
    await ask(POSTS);
    for (let i = 0; i < 4; i++) await ask(POST, {id: 1});
    assert.equal(blog.runs.post, warm, 'persisted queries hit');
    assert(!sent.at(-1).includes('likes') && sent.at(-1).includes('sha256Hash'), 'the client sends the hash alone');

    for (let likes = 1; likes <= 5; likes++) {
      assert.equal((await ask(LIKE, {id: 1})).like.likes, likes, 'mutations always run');
      await settle();
      for (let i = 0; i < 2; i++)
        assert.equal((await ask(POST, {id: 1})).post.likes, likes, 'a query after a mutation is new');
    }

    blog.failures = 1;
    await assert.rejects(ask(POST, {id: 2}));
    for (let i = 0; i < 2; i++)
      assert.equal((await ask(POST, {id: 2})).post.likes, 0, 'an error is not replayed');
  },

  async 'graphql_purge = objects'({ask, blog, settle}) {
    const read = async () => [await ask(POST, {id: 1}), await ask(POST, {id: 2}), await ask(POSTS)];
    await ask(LIKE, {id: 2});
    await settle();
    for (let i = 0; i < 3; i++) await read();
    const before = blog.runs.post;
    await ask(LIKE, {id: 1});
    await settle();
    const [first, , list] = await read();
    assert.deepEqual([first.post.likes, list.posts[0].likes], [1, 1], 'what holds the object is new');
    assert.equal(blog.runs.post, before + 1, 'another object of its type still hits');
    await ask(ADD);
    await settle();
    assert.equal((await ask(POSTS)).posts.length, 3, 'a list shows a new object');
  },

  async 'graphql_unknown_hash = ask'({ask, askOrigin, blog}) {
    await askOrigin(POST, {id: 1});
    for (let i = 0; i < 8; i++) await ask(POST, {id: 1});
    assert(blog.runs.post <= 3, 'a hash that the origin knew already comes to hit');
  }};

async function run(job, makeServer, makeClient, usesGet) {
  const blog = await makeServer(), sent = [];
  const {fleet, stop} = await startFleet(blog, job.includes('=') && job);
  const ask = makeClient((url, init) => {
    sent.push(`${url} ${init.body}`);
    return fetch(fleet[sent.length % 2].url + url, init);
  }, usesGet);
  const askOrigin = makeClient((url, init) => fetch(blog.url + url, init), usesGet);
  await jobs[job]({ask, askOrigin, blog, sent, settle: () => settle(fleet)});
  await stop();
  await blog.stop();
}

process.setMaxListeners(0);
for (const [server, makeServer] of Object.entries(servers))
  for (const [client, makeClient] of Object.entries(clients))
    for (const method of ['POST', 'GET'])
      for (const job of Object.keys(jobs)) {
        process.stdout.write(`${client} by ${method}, ${server}, ${job}: `);
        await run(job, makeServer, makeClient, method === 'GET');
        console.log('ok');
      }
process.exit();
