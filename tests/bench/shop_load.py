"""The shop's customers, who check every answer that they get."""
import asyncio
import collections
import itertools
import json
import random
import time

from shop_origin import PER_PAGE, PRODUCTS, Issuer, kind_of, read_message, resource_of

READS = {'/products/{id}': 40, '/products?page={page}': 20, '/products/{id}/stock': 15, '/prices/{id}': 15, '/orders': 10}
WRITES = {'PUT /products/{id}': 3, 'PUT /prices/{id}': 1}
BAD_TOKEN_SHARE = 0.01
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, PRODUCTS + 1)))


class Customers:
    """After `run`, three counters by kind of request: `sent`, `seen` by the origin, and `ideal`.

    The ideal is what one cache would send that knew when each answer changes and who may share it: each write, each bad
    token, and each different answer once. `faults` counts the answers that were `crossed` between users, tenants or
    URLs, given to a `bad token`, `outdated` by a write confirmed before the read began, or `failed`."""

    def __init__(self, shop, servers, seed=1, writes=WRITES):
        self.shop, self.servers, self.random, self.writes = shop, servers, random.Random(seed), writes
        self.sent, self.ideal, self.faults = collections.Counter(), collections.Counter(), collections.Counter()
        self.confirmed, self.answers = collections.Counter(), set()
        self.idle = collections.defaultdict(list)
        claims, forger = {'sub': 'user-0', 'tenant': 'tenant-0'}, Issuer()
        self.bad_tokens = [shop.issuer.token(**claims, exp=int(time.time()) - 60), shop.issuer.token(**claims, aud='blog'),
                           *(forger.token(**claims, jti=i) for i in range(4)), shop.users[0].token[:-8], 'junk']

    def run(self, seconds, rate=1000):
        before = self.shop.seen.copy()
        asyncio.run(self.send_all(seconds, rate))
        self.seen = self.shop.seen - before
        return self

    async def send_all(self, seconds, rate):
        began, tasks = time.monotonic(), []
        for i in range(int(seconds * rate)):
            await asyncio.sleep(max(0, began + i / rate - time.monotonic()))
            server, user = self.random.choice(self.servers), self.random.choice(self.shop.users)
            if i % rate == rate // 2:
                task = self.write(server, user, *self.choose(self.writes).split())
            elif self.random.random() < BAD_TOKEN_SHARE:
                task = self.intrude(server, self.random.choice(self.bad_tokens), self.choose(READS))
            else:
                task = self.read(server, user, self.choose(READS))
            tasks.append(asyncio.create_task(task))
        await asyncio.wait_for(asyncio.gather(*tasks), 60)
        for _, writer in itertools.chain(*self.idle.values()):
            writer.close()

    def choose(self, weights):
        product = self.random.choices(range(PRODUCTS), cum_weights=ZIPF)[0]
        return self.random.choices(list(weights), weights.values())[0].format(id=product, page=product // PER_PAGE)

    async def ask(self, server, token, method, target):
        idle = self.idle[server.port]
        reader, writer = idle.pop() if idle else await asyncio.open_connection('127.0.0.1', server.port)
        writer.write(f'{method} {target} HTTP/1.1\r\nHost: shop.example\r\nAuthorization: Bearer {token}\r\n'.encode()
                     + (b'\r\n' if method == 'GET' else b'Content-Length: 2\r\n\r\n{}'))
        (_, status, *_), _, body = await read_message(reader)
        idle.append((reader, writer))
        return int(status), body

    def count(self, kind, needs_origin=True):
        self.sent[kind] += 1
        self.ideal[kind] += needs_origin

    async def read(self, server, user, target):
        resource, state = resource_of(target, user), json.dumps(self.shop.state_of(target, user))
        self.count(kind_of(target), state not in self.answers)
        self.answers.add(state)
        least = self.confirmed[resource]
        status, body = await self.ask(server, user.token, 'GET', target)
        self.faults['failed'] += status != 200
        if status == 200:
            answer = json.loads(body)
            self.faults['crossed'] += (answer['url'], answer['for']) != resource
            self.faults['outdated'] += answer['version'] < least

    async def write(self, server, user, method, target):
        self.count('writes')
        status, body = await self.ask(server, user.token, method, target)
        self.faults['failed'] += status != 200
        for url, owner, version in json.loads(body) if status == 200 else []:
            self.confirmed[url, owner] = max(version, self.confirmed[url, owner])

    async def intrude(self, server, token, target):
        self.count('bad tokens')
        status, _ = await self.ask(server, token, 'GET', target)
        self.faults['bad token'] += status == 200
        self.faults['failed'] += status not in (200, 401)
