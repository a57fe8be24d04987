"""What purges cost the entries that they do not name."""
import contextlib
import itertools
import statistics
import threading
import time

from load import Load, cost, fetches, row, table
from servers import Server, beside_load, call

TAGGED = '[route /c/{size}/products/{id}]\ntags = product-{id}, products, size-{size}, shop, region-eu'
PURGES = {
    'URLs': lambda n: f'/other/{n}',
    'tags': lambda n: f'other-{n}',
    'prefixes': lambda n: f'/{n:x}'.ljust(8 + n % 120, 'x')}


@contextlib.contextmanager
def purging(server, kind):
    """Sends 1,000 purges a second, each of a new name."""
    stop, numbers = threading.Event(), itertools.count(time.time_ns() // 10 ** 6 % 10 ** 8)

    def run():
        start = time.monotonic()
        for batch in itertools.count(1):
            server.purge(**{kind.lower(): [PURGES[kind](next(numbers)) for _ in range(20)]})
            if stop.wait(start + batch / 50 - time.monotonic()):
                return
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def hits_beside_purges():
    table('corral, at 1,000 purges a second: 10,000 keys of 150 bytes, with 5 tags', 'µs of CPU per hit', 'Ratio')
    load = Load(path='products/@?' + 'filter=colour%3Ared&' * 6)
    rounds = {kind: [] for kind in [None, *PURGES]}
    with beside_load('Floor') as origin, Server('corral', origin, conf=TAGGED) as corral:
        load.fill(corral)
        for _, kind in itertools.product(range(5), rounds):
            with purging(corral, kind) if kind else contextlib.nullcontext():
                rounds[kind].append(cost(corral, load, 1))
    for kind, costs in rounds.items():
        title = {None: 'No purges', 'prefixes': 'Of prefixes, of 120 lengths'}.get(kind, f'Of {kind}')
        row(title, statistics.median(costs), f'{statistics.median(costs) / statistics.median(rounds[None]):.2f}')


def floods_of_purges():
    table('After unrelated purges', 'Seconds to send them', 'Seconds for a new instance to share',
          'Of 1,000 entries in Redis, fetched again', 'MB more in corral', 'MB more in Redis')
    load = Load(keys=1000)
    for kind, count in [('tags', 70000), ('tags', 500000), ('prefixes', 500000)]:
        with beside_load('Floor') as origin, beside_load('Redis') as redis, \
                Server('corral', origin, redis=redis, conf=TAGGED) as first:
            load.fill(first)
            fetched, start = fetches(origin), time.monotonic()
            sizes = [server.resident_bytes() for server in (first, redis)]
            for batch in range(0, count, 1000):
                first.purge(**{kind: [PURGES[kind](batch + n) for n in range(1000)]})
            sent = time.monotonic()
            with Server('corral', origin, redis=redis, conf=TAGGED) as later:
                while not later.metric('redis_up'):
                    time.sleep(0.01)
                joined = time.monotonic()
                for key in range(1, load.keys + 1):
                    call(later.port, load.target(key))
            row(f'{count:,} {kind}', sent - start, joined - sent, fetches(origin) - fetched,
                *((server.resident_bytes() - size) / 2 ** 20 for server, size in zip((first, redis), sizes)))


PARTS = [hits_beside_purges, floods_of_purges]
