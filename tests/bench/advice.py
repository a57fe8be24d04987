"""corral advise on the shop: its forecast beside what its routes then do, and what watching costs."""
import collections
import functools
import json
import statistics
import subprocess
import time

from load import ROUNDS, Load, cost, row, table
from servers import BUILD, Server, beside_load, call
from shop import shop_fleet
from shop_load import WRITES, Customers
from shop_origin import Shop

SECONDS = 30
WITH_ORDERS = {**WRITES, 'POST /orders': 1}


def advise(server, send_traffic, seconds=SECONDS):
    command = [BUILD / 'corral', 'advise', '--json', '--for', f'{seconds}s', '--admin', str(server.admin)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        send_traffic()
        return json.loads(process.communicate()[0])


def hit_ratios(servers):
    """By route, as the status page counts them."""
    totals = collections.defaultdict(collections.Counter)
    for server in servers:
        for route in json.loads(call(server.admin, '/status', headers={'Host': 'localhost'}).body)['routes']:
            totals[route['name']].update(route['outcomes'])
    return {name: sum(counts[outcome] for outcome in ['hit', 'shared', 'stale', 'coalesced']) / counts.total()
            for name, counts in totals.items()}


def compare_with_forecast(title, advice, measured):
    """Returns the widest gap."""
    table(title, 'Advice', 'Forecast hits', 'Measured hits')
    gaps = [0]
    for found in advice['patterns']:
        if not found['advised']:
            row(f'`{found["pattern"]}`', 'none', '', '')
            continue
        ratio = measured[found['route'].split(']')[0].removeprefix('[route ')]
        gaps.append(abs(ratio - found['hit_ratio']))
        row(f'`{found["pattern"]}`', f'{found["share_by"] or "no auth"}, {found["ttl_seconds"]:.0f} s',
            f'{found["hit_ratio"]:.1%}', f'{ratio:.1%}')
    return max(gaps)


@functools.cache
def watched_shop():
    """One instance gets all of the traffic, and has only the upstream and [auth]. Three then follow its advice."""
    origin = Shop()
    with Server('corral', origin, conf=origin.auth_section()) as server:
        return origin, advise(server, lambda: Customers(origin, [server], writes=WITH_ORDERS).run(SECONDS))


def advice_for_the_shop():
    print(f'\n```ini{watched_shop()[1]["conf"]}```', flush=True)


def shop_as_advised():
    origin, advice = watched_shop()
    with shop_fleet('corral', origin, advice['conf']) as servers:
        run = Customers(origin, servers, seed=2, writes=WITH_ORDERS).run(SECONDS)
        gap = compare_with_forecast('The shop, as advised', advice, hit_ratios(servers))
    print(f'\n{run.seen.total() / run.sent.total():.1%} of requests reached the origin. '
          f'{run.faults.total()} answers were wrong. The forecast was at most {100 * gap:.1f} points out.')
    assert not run.faults.total(), run.faults


def watch_state(server, **order):
    headers = {'Host': 'localhost', 'Content-Type': 'application/json'}
    return json.loads(call(server.admin, '/advice', *(['POST', json.dumps(order)] if order else ['GET', None]), headers).body)


def end_watch(server):
    while watch_state(server, stop=True)['state'] in ('watching', 'thinking'):
        time.sleep(0.05)


def cost_while_watching(server, load):
    """A watch keeps only so many requests, so each round has its own."""
    watch_state(server, **{'for': '1h'})
    spent = cost(server, load, 1)
    assert watch_state(server)['state'] == 'watching', 'its memory filled, so part of the round was not watched'
    end_watch(server)
    return spent


def cost_of_watching():
    table('corral: µs of CPU per request', 'Not watching', 'Watching', 'Ratio')
    uncacheable = dict(kind='n', order='counted', connections=64)
    with beside_load('Floor') as origin:
        for title, load in [('1 KiB hit', Load(keys=1000)), ('1 KiB from the origin', Load(**uncacheable)),
                            ('16 KiB from the origin', Load(16384, **uncacheable))]:
            with Server('corral', origin) as server:
                load.fill(server)
                rounds = [(cost(server, load, 1), cost_while_watching(server, load)) for _ in range(ROUNDS)]
            off, on = map(statistics.median, zip(*rounds))
            row(title, off, on, f'{on / off:.2f}')


def cost_of_a_full_watch():
    table('A watch that nearly fills its memory', 'Requests', 'Memory at the peak, MB', 'CPU to work out the advice, s')
    load = Load(kind='n', order='counted', connections=64)
    with beside_load('Floor') as origin, Server('corral', origin) as server:
        load.run(server, 1)
        before = server.peak_bytes()
        watch_state(server, **{'for': '1h'})
        while watch_state(server)['requests'] < 200000:
            load.run(server, 1)
        used = server.cpu_seconds()
        end_watch(server)
        row('One pattern', watch_state(server)['requests'], (server.peak_bytes() - before) / 2 ** 20, server.cpu_seconds() - used)


PARTS = [advice_for_the_shop, shop_as_advised, cost_of_watching, cost_of_a_full_watch]
