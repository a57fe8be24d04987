"""Sends load with wrk and h2load, and works out what it cost the server."""
import dataclasses
import os
import re
import statistics
import subprocess
from pathlib import Path

from servers import LOAD_CORE, call

ROUNDS = int(os.environ.get('ROUNDS', 5))
HEADERS = {
    'Accept': 'application/json', 'Accept-Language': 'en-GB,en;q=0.9',
    'User-Agent': 'Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0',
    'Referer': 'https://shop.example/products/'}


def output_of(command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True,
                          preexec_fn=lambda: os.sched_setaffinity(0, {LOAD_CORE})).stdout


@dataclasses.dataclass
class Result:
    requests: int
    size: int
    errors: int
    p99_us: int = 0


@dataclasses.dataclass
class Load:
    size: int = 1024
    keys: int = 10000
    kind: str = 'c'  # see floor.c
    path: str = 'products/@'
    method: str = 'GET'
    body: str = ''
    headers: dict = dataclasses.field(default_factory=dict)
    connections: int = 256
    order: str = 'random'
    protocol: str = ''  # over TLS: http/1.1 or h2
    least_bytes: int = None  # of each response, if not its size
    runs: int = 0

    def target(self, key='@'):
        return f'/{self.kind}/{self.size}/{self.path}'.replace('@', str(key))

    def all_headers(self):
        return {**HEADERS, **self.headers, **({'Content-Length': str(len(self.body))} if self.body else {})}

    def wrk(self, server, seconds):
        self.runs += 1
        target = self.target(f'{self.runs}-@' if self.order == 'new' else '@')
        lines = ''.join(f'{name}: {value}\r\n' for name, value in self.all_headers().items())
        return ['wrk', '-t1', f'-c{self.connections}', f'-d{seconds}s', '--timeout', '20s',
                '-s', Path(__file__).with_name('load.lua'), f'http://127.0.0.1:{server.port}', '--',
                f'{self.method} {target} HTTP/1.1\r\nHost: api.example\r\n{lines}\r\n{self.body}',
                *([10 ** 9, 'counted'] if self.order == 'new' else [self.keys, self.order]), self.runs]

    def h2load(self, server, seconds):
        server.write('urls', '\n'.join(
            f'https://127.0.0.1:{server.tls_port}{self.target(key + 1)}' for key in range(self.keys)))
        streams = 8 if self.protocol == 'h2' else 1
        return ['h2load', f'-c{self.connections // streams}', f'-m{streams}', f'-D{seconds}', '-i', server.folder / 'urls',
                f'--npn-list={self.protocol}', '--tls13-ciphers=TLS_AES_128_GCM_SHA256', '-H:authority: api.example',
                *(f'-H{name}: {value}' for name, value in self.all_headers().items())]

    def run(self, server, seconds=2):
        output = output_of((self.h2load if self.protocol else self.wrk)(server, seconds))
        pattern = r'(?s)(\d+) succeeded, (\d+) failed.*\((\d+)\) data' if self.protocol else r'RESULT (\d+) (\d+) (\d+) (\d+)'
        numbers = list(map(int, re.search(pattern, output).groups()))
        result = Result(numbers[0], numbers[2], numbers[1]) if self.protocol else Result(*numbers)
        least = self.size if self.least_bytes is None else self.least_bytes
        assert result.errors <= result.requests / 1000 and result.size >= 0.99 * least * result.requests, (server.name, output)
        return result

    def fill(self, server):
        """Asks for every key, and checks one body against the origin's."""
        if self.order in ('random', 'mix'):
            filling = dataclasses.replace(self, order='once', protocol='', connections=16)
            output_of(filling.wrk(server, 900))
        if server.origin and self.method == 'GET':
            assert call(server.port, self.target(1)).body == call(server.origin.port, self.target(1)).body


def fetches(origin, kind=''):
    return int(call(origin.port, f'/count/{kind}'.rstrip('/')).body)


def costs(pairs, seconds=2):
    """Microseconds of CPU per request for each (server, load): the median of alternating rounds."""
    for server, load in pairs:
        load.fill(server)
    rounds = [[cost(server, load, seconds) for server, load in pairs] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds)]


def cost(server, load, seconds):
    expects_hits = server.origin and load.order == 'random'
    fetched, used = fetches(server.origin) if expects_hits else 0, server.cpu_seconds()
    requests = load.run(server, seconds).requests
    used = server.cpu_seconds() - used
    assert not expects_hits or fetches(server.origin) - fetched < requests / 50, f'{server.name} did not hit'
    return used / requests * 1e6


def table(*heads):
    print('\n| ' + ' | '.join(heads) + ' |\n' + '|---' * len(heads) + '|')


def row(*cells):
    print('| ' + ' | '.join(f'{cell:.1f}' if isinstance(cell, float) else str(cell) for cell in cells) + ' |', flush=True)
