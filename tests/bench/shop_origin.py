"""A shop whose users all carry tokens, and which sends no caching headers."""
import asyncio
import base64
import collections
import contextlib
import dataclasses
import json
import subprocess
import tempfile
import threading
import time

USERS, TENANTS, PRODUCTS, PER_PAGE = 200, 4, 100, 10
STOCK_SECONDS = 2  # the warehouse changes each product's stock this often, and tells nobody
ISSUER, AUDIENCE, TOKEN_SIZE = 'https://id.shop.example', 'shop', 800


@dataclasses.dataclass(frozen=True)
class User:
    name: str
    tenant: str
    token: str


def base64url(content):
    return base64.urlsafe_b64encode(content).decode().rstrip('=')


def openssl(*arguments, given=b''):
    return subprocess.run(['openssl', *arguments], input=given, check=True, capture_output=True).stdout


class Issuer:
    """Signs RS256 tokens with the openssl command, so that the benchmark needs no Python package."""

    def __init__(self):
        self.key = tempfile.NamedTemporaryFile()
        openssl('genrsa', '-out', self.key.name, '2048')
        modulus = bytes.fromhex(openssl('rsa', '-in', self.key.name, '-noout', '-modulus').decode().split('=')[1])
        self.jwks = {'keys': [{'kty': 'RSA', 'kid': '1', 'e': 'AQAB', 'n': base64url(modulus)}]}

    def token(self, **claims):
        """It is padded to TOKEN_SIZE, as a provider's other claims would pad it."""
        claims = {'iss': ISSUER, 'aud': AUDIENCE, 'exp': int(time.time()) + 3600, 'scope': '', **claims}
        unsigned = lambda: '.'.join(base64url(json.dumps(part).encode()) for part in [{'alg': 'RS256', 'kid': '1'}, claims])
        claims['scope'] = 's' * ((TOKEN_SIZE - len(f'{unsigned()}.{base64url(bytes(256))}')) * 3 // 4)
        return f'{unsigned()}.{base64url(openssl("dgst", "-sha256", "-sign", self.key.name, given=unsigned().encode()))}'


async def read_message(reader):
    """The words of the first line, the headers and the body."""
    first, *lines = (await reader.readuntil(b'\r\n\r\n')).decode().split('\r\n')[:-2]
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(':') for line in lines)}
    return first.split(), headers, await reader.readexactly(int(headers.get('content-length', 0)))


def kind_of(target):
    return 'lists' if '?' in target else 'stock' if target.endswith('/stock') else target.split('/')[1]


def resource_of(target, user):
    """What a request is about: its URL, and whose view of it."""
    return target, {'prices': user.tenant, 'orders': user.name}.get(kind_of(target), 'everyone')


class Shop:
    """Each answer says whose it is, and how many writes have changed it. `seen` counts requests by kind."""

    def __init__(self, latency=0.02):
        self.latency, self.issuer = latency, Issuer()
        names = [(f'user-{i}', f'tenant-{i % TENANTS}') for i in range(USERS)]
        self.users = [User(name, tenant, self.issuer.token(sub=name, tenant=tenant)) for name, tenant in names]
        self.by_credential = {f'Bearer {user.token}': user for user in self.users}
        self.versions, self.seen = collections.Counter(), collections.Counter()
        self.loop = asyncio.new_event_loop()
        listener = self.loop.run_until_complete(asyncio.start_server(self.serve, '127.0.0.1', 0, backlog=1024))
        self.port = listener.sockets[0].getsockname()[1]
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def auth_section(self):
        return (f'[auth shop]\njwks_url = http://127.0.0.1:{self.port}/jwks.json\n'
                f'issuer = {ISSUER}\naudience = {AUDIENCE}\n')

    def state_of(self, target, user):
        """What a read gets now."""
        resource = resource_of(target, user)
        state = {'url': target, 'for': resource[1], 'version': self.versions[resource]}
        if kind_of(target) == 'stock':
            state['count'] = int(time.monotonic() / STOCK_SECONDS + int(target.split('/')[2]) / PRODUCTS)
        return state

    def write(self, target, user):
        """Returns what has changed, with the new versions."""
        targets = [target]
        if kind_of(target) == 'products':
            targets += [f'{target}/stock', f'/products?page={int(target.split("/")[2]) // PER_PAGE}']
        changed = [resource_of(each, user) for each in targets]
        self.versions.update(changed)
        return [[*resource, self.versions[resource]] for resource in changed]

    def answer(self, method, target, user):
        """The kind of request, the status, further headers and the body."""
        if target == '/jwks.json':
            return 'checks', 200, '', self.issuer.jwks
        if not user:
            return 'bad tokens', 401, 'WWW-Authenticate: Bearer\r\n', {}
        if target == '/whoami':
            return 'checks', 200, f'X-User: {user.name}\r\nX-Tenant: {user.tenant}\r\n', {}
        if method != 'GET':
            return 'writes', 200, '', self.write(target, user)
        return kind_of(target), 200, '', self.state_of(target, user)

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                (method, target, _), headers, _ = await read_message(reader)
                # The database is asked halfway, so that reads and writes can overtake each other.
                await asyncio.sleep(self.latency / 2)
                kind, status, lines, body = self.answer(method, target, self.by_credential.get(headers.get('authorization')))
                self.seen[kind] += 1
                await asyncio.sleep(self.latency / 2)
                text = json.dumps(body)
                writer.write(f'HTTP/1.1 {status} Said\r\nContent-Type: application/json\r\n{lines}'
                             f'Content-Length: {len(text)}\r\n\r\n{text}'.encode())
