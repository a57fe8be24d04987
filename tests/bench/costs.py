"""What one request costs: beside the peers, by kind, and as things grow."""
import contextlib
import os
import socket
import statistics
import threading
import time

from chart import draw
from load import ROUNDS, Load, costs, fetches, row, table
from servers import BUILD, PEERS, Server, beside_load, call, several

EVERYONE = ['corral', 'Floor', *PEERS]
NAMES = os.environ.get('SERVERS', ','.join([*EVERYONE, 'Relay'])).split(',')


def compare(title, load, names=EVERYONE, with_redis=True, **options):
    names = [name for name in names if name in NAMES]
    with beside_load('Floor') as origin, beside_load('Redis') as redis, \
            several(names, origin, redis=redis if with_redis else None, **options) as servers:
        for server in servers:
            server.origin = None if server.name == 'Floor' else origin
        found = dict(zip(names, costs([(server, load) for server in servers])))
    row(title, *(found.get(name, '') for name in ['corral', 'Relay' if 'Relay' in names else 'Floor', *PEERS]))
    return found


def hits():
    table('µs of CPU per hit', *EVERYONE)
    compare('1 KiB, 10,000 keys', Load())
    compare('16 KiB, 2,000 keys', Load(16384, 2000))
    compare('256 KiB, 1,000 keys', Load(262144, 1000))
    compare('1 MiB, 250 keys', Load(1 << 20, 250, connections=64))


def beside_peers(title, load, with_floor=False):
    names = [name for name in ['Relay'] * with_floor + PEERS if name in NAMES]
    with beside_load('Floor') as origin, beside_load('Redis') as redis, several(names, origin, memory_mb=256) as peers, \
            Server('corral', origin, memory_mb=256) as alone, Server('corral', origin, memory_mb=256, redis=redis) as sharing:
        found = dict(zip(['corral', 'With Redis', *names], costs([(server, load) for server in [alone, sharing, *peers]])))
        assert sharing.metric('redis_up') and not sharing.metric('redis_errors_total'), 'Redis was not in use'
    row(title, *(found.get(name, '') for name in ['corral', 'With Redis', 'Relay', *PEERS]))
    return found


def misses():
    table('µs of CPU per request of 1 KiB', 'corral', 'With Redis', 'Floor', *PEERS)
    draw(BUILD / 'mix.svg', beside_peers('70% hits, 20% private, 10% new URLs', Load(order='mix', connections=64)))
    beside_peers('Uncacheable', Load(kind='n', order='counted', connections=64), True)
    beside_peers('Stored miss', Load(order='new', connections=64))
    beside_peers('Write', Load(kind='n', order='counted', method='PUT', body='{"name": "x"}', connections=64), True)


def release():
    table('µs of CPU per request', 'corral', 'Release 0.1.0')
    passed = dict(kind='n', order='counted', connections=64)
    cases = {
        '1 KiB hit': Load(), '16 KiB hit': Load(16384, 2000), '256 KiB hit': Load(262144, 500),
        'TLS hit': Load(keys=2000, protocol='http/1.1'), 'HTTP/2 hit': Load(keys=2000, protocol='h2'),
        'Hit with Vary': Load(keys=2000, kind='v'),
        'Hit, 50 headers': Load(keys=2000, headers={f'X-Trace-{i}': f'value-{i}-' + 'x' * 20 for i in range(45)}),
        'Hit, 2,000-byte URL': Load(keys=2000, path='search/@?' + 'filter=colour%3Ared&' * 100),
        'Stored miss': Load(order='new', connections=64), 'Uncacheable': Load(**passed),
        '100 KB upload': Load(method='POST', body='x' * 100000, **passed), '1 MiB uncacheable': Load(1 << 20, **passed)}
    for title, load in cases.items():
        with beside_load('Floor') as origin, Server('corral', origin, tls=True) as now, \
                Server('corral', origin, tls=True, binary=BUILD / 'previous/corral') as before:
            row(title, *costs([(now, load), (before, load)], 1))


def protocols():
    table('µs of CPU per 1 KiB hit', *EVERYONE)
    with_tls = ['corral', 'HAProxy', 'nginx', 'Traffic Server']
    compare('TLS', Load(keys=2000, protocol='http/1.1'), with_tls, tls=True)
    compare('HTTP/2 over TLS', Load(keys=2000, protocol='h2'), with_tls, tls=True)
    compare('A new connection each', Load(keys=2000, headers={'Connection': 'close'}), ['corral', *PEERS])
    compare('Access log on', Load(), ['corral', *PEERS], log=True)


def kinds():
    table('corral: µs of CPU per hit', '1 KiB', '1 MiB')
    variations = {
        'Plain': {},
        'Range, 500 bytes': dict(headers={'Range': 'bytes=100-599'}, least_bytes=500),
        '304': dict(headers={'If-None-Match': '"5f3c9a1be2d47"'}, least_bytes=0),
        'Vary': dict(kind='v'),
        'gzip': dict(headers={'Accept-Encoding': 'gzip, deflate, br'}, least_bytes=200),
        'POST': dict(method='POST', body='{"query": "query Product { product(id: 7) { name price stock } }"}',
                     headers={'Content-Type': 'application/json'})}
    with beside_load('Floor') as origin, Server('corral', origin, conf='[route /]\nmethods = GET, POST') as corral:
        columns = [costs([(corral, Load(size, keys, **options)) for options in variations.values()], 1)
                   for size, keys in [(1024, 2000), (1 << 20, 50)]]
    for cells in zip(variations, *columns):
        row(*cells)


def shapes():
    table('µs of CPU per request', *EVERYONE)
    compare('Hit, 2,000-byte URL', Load(keys=2000, path='search/@?' + 'filter=colour%3Ared&' * 100))
    compare('Hit, 50 headers', Load(keys=2000, headers={f'X-Trace-{i}': f'value-{i}-' + 'x' * 20 for i in range(45)}))
    compare('Hit, 200 variants of one URL', Load(keys=200, kind='v', path='one', headers={'Accept-Language': 'l@'}),
            ['corral', 'nginx', 'Varnish'])
    compare('100 KB upload', Load(kind='n', order='counted', method='POST', body='x' * 100000, connections=64),
            ['corral', 'Relay', *PEERS], False)
    compare('1 MiB uncacheable', Load(1 << 20, kind='n', order='counted', connections=16), ['corral', 'Relay', *PEERS], False)


def growth():
    table('corral: µs of CPU per 1 KiB hit', 'Small case', 'Large case')
    routes = ''.join(f'[route /c/1024/products/{i}]\n' for i in range(1000))
    with beside_load('Floor') as origin, contextlib.ExitStack() as stack:
        def corral(**options):
            return stack.enter_context(Server('corral', origin, **options))
        small = corral()
        row('1,000,000 keys', *costs([(small, Load()), (corral(memory_mb=2048), Load(keys=10 ** 6))]))
        row('1,000 routes', *costs([(small, Load()), (corral(conf=routes), Load())]))
        crowded = corral()
        with idle_connections(crowded, 15000):
            row('15,000 open connections', *costs([(small, Load()), (crowded, Load())]))
        busy = Load(connections=15000)
        row('15,000 busy connections', *costs([(small, Load()), (small, busy)], 5))
        with Server('Floor') as floor:
            row('The same, at the floor', *costs([(floor, Load()), (floor, busy)], 5))
        row('One hot key, two workers', *costs([(small, Load(keys=1)), (corral(workers=2), Load(keys=1))]))


@contextlib.contextmanager
def idle_connections(server, count):
    connections = [socket.create_connection(('127.0.0.1', server.port)) for _ in range(count)]
    for connection in connections:
        connection.sendall(b'GET /c/1024/idle HTTP/1.1\r\nHost: a\r\n\r\n')
        connection.recv(4096)
    yield
    assert server.metric('client_connections ') >= count
    for connection in connections:
        connection.close()


def p99_while(corral, action):
    def once():
        stop = threading.Event()
        def repeat():
            while not stop.wait(0.002):
                action()
        thread = threading.Thread(target=repeat)
        thread.start()
        p99 = Load(connections=16, keys=2000).run(corral).p99_us
        stop.set()
        thread.join()
        return p99
    Load(keys=2000).fill(corral)
    return f'{statistics.median(once() for _ in range(ROUNDS)):.0f}'


def tails():
    table('corral: p99 of a hit, in µs', 'Without', 'During')
    many = Load(keys=200000, kind='t')
    with beside_load('Floor') as origin:
        with Server('corral', origin) as roomy, Server('corral', origin, memory_mb=16) as tight:
            miss = lambda corral: lambda: call(corral.port, f'/c/65536/{time.time()}')
            row('Eviction', p99_while(roomy, miss(roomy)), p99_while(tight, miss(tight)))
            many.fill(roomy)
            calm = p99_while(roomy, lambda: call(roomy.admin, '/healthz'))
            row('Purges, one of 200,000 entries', calm, p99_while(roomy, lambda: roomy.purge(tags=['many'])))
        with Server('corral', origin, conf='snapshot = snapshot\nsnapshot_interval = 500ms') as saving:
            many.fill(saving)
            row('Snapshots of 200,000 entries', calm, p99_while(saving, lambda: call(saving.admin, '/healthz')))


def memory():
    table('Memory', 'corral', 'Varnish')
    load = Load(keys=100000)
    with beside_load('Floor') as origin:
        with several(['corral', 'Varnish'], origin) as servers:
            def overhead(server):
                Load(keys=5000, path='warm/@').fill(server)
                before = server.resident_bytes()
                load.fill(server)
                return round((server.resident_bytes() - before) / load.keys) - load.size
            row('Bytes per entry beyond its body', *map(overhead, servers))
        with several(['corral', 'Varnish'], origin, memory_mb=64) as servers:
            def hit_rate(server):
                zipf = Load(4096, 200000, order='zipf', connections=64)
                before, requests = fetches(origin), zipf.run(server, 30 if server.name == 'Varnish' else 12).requests
                return f'{100 - 100 * (fetches(origin) - before) / requests:.1f}% of {requests:,}'
            row('Hit rate in 64 MB: Zipf, with a fifth scans', *map(hit_rate, servers))


def restart():
    table('Restart with a snapshot', 'ms until ready', 'Fetches after')
    load = Load(keys=100000)
    with beside_load('Floor') as origin, Server('corral', origin, conf='snapshot = snapshot') as corral:
        load.fill(corral)
        corral.process.terminate()
        corral.process.wait()
        before, began = fetches(origin), time.monotonic()
        corral.start()
        assert call(corral.admin, '/readyz').status == 200
        ready = time.monotonic() - began
        load.fill(corral)
        row('100,000 entries of 1 KiB', ready * 1000, fetches(origin) - before - 1)


PARTS = [misses, hits, release, protocols, kinds, shapes, growth, tails, memory, restart]
