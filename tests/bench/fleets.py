"""Herds on a slow origin, and what sharing through Redis costs."""
import contextlib
import os
import queue
import selectors
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from load import Load, fetches, row, table
from servers import LOAD_CORE, PROXY_CORE, Server, beside_load, call, several

COALESCERS = ['corral', 'nginx', 'Varnish', 'Traffic Server']
ANY_CORE = {PROXY_CORE, LOAD_CORE}


class SlowOrigin:
    """A target is /SECONDS/STATUS/CACHE-CONTROL/anything. The body starts with the time it was sent."""

    def __init__(self):
        self.listener = socket.create_server(('127.0.0.1', 0), backlog=4096)
        self.port = self.listener.getsockname()[1]
        self.count = self.open = self.most_open = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, connection):
        with connection, contextlib.suppress(OSError):
            while request := connection.recv(65536).decode():
                _, seconds, status, control, _ = request.split()[1].split('/', 4)
                with self.lock:
                    self.count, self.open = self.count + 1, self.open + 1
                    self.most_open = max(self.most_open, self.open)
                time.sleep(float(seconds))
                with self.lock:
                    self.open -= 1
                connection.sendall(f'HTTP/1.1 {status} Said\r\nCache-Control: {control}\r\nContent-Length: 1024\r\n\r\n'
                                   f'{time.monotonic():<1024}'.encode())


@contextlib.contextmanager
def fleet(name, origin, size=4, **options):
    with Server('Redis', cores=ANY_CORE) as redis, several([name] * size, origin, redis=redis, cores=ANY_CORE, **options) as servers:
        yield servers


def send_herd(servers, targets):
    clients = [socket.create_connection(('127.0.0.1', servers[i % len(servers)].port)) for i in range(len(targets))]
    for client, target in zip(clients, targets):
        client.sendall(f'GET {target} HTTP/1.1\r\nHost: api.example\r\n\r\n'.encode())
    return clients


def finish_herd(clients):
    """When each answer arrived, and its first bytes."""
    with selectors.DefaultSelector() as selector:
        arrivals = {}
        for client in clients:
            selector.register(client, selectors.EVENT_READ)
        while len(arrivals) < len(clients):
            ready = selector.select(120)
            assert ready, 'a herd hung'
            now = time.monotonic()
            for key, _ in ready:
                arrivals[key.fileobj] = now
                selector.unregister(key.fileobj)
    answers = [(arrivals[client], client.recv(65536)) for client in clients]
    for client in clients:
        client.close()
    return answers


def fetches_for_herd(servers, origin, target):
    before = origin.count
    finish_herd(send_herd(servers, [target] * 500))
    return origin.count - before


def wake_time(servers, trial):
    answers = finish_herd(send_herd(servers, [f'/0.5/200/max-age=60/wake-{trial}'] * 500))
    bodies = [(arrived, answer.partition(b'\r\n\r\n')[2]) for arrived, answer in answers]
    return max(arrived - float(body) for arrived, body in bodies if body.strip())


def private_time(servers):
    began = time.monotonic()
    return max(finish_herd(send_herd(servers, ['/0.3/200/private/me'] * 100)))[0] - began


def steady_traffic(servers, origin, rate):
    """Clients that waited over 200 ms, answers over 5 s old, and fetches."""
    target = f'/1.2/200/max-age=5/steady-{rate}'
    def ask(index):
        began = time.monotonic()
        made = float(call(servers[index % len(servers)].port, target).body)
        return time.monotonic() - began > 0.2, began - made > 5
    with ThreadPoolExecutor(1000) as pool:
        def run(seconds):
            began, futures = time.monotonic(), []
            for index in range(rate * seconds):
                time.sleep(max(0, began + index / rate - time.monotonic()))
                futures.append(pool.submit(ask, index))
            return [future.result() for future in futures]
        run(2 if rate > 10 else 8)
        before = origin.count
        blocked, stale = map(sum, zip(*run(20)))
    return f'{blocked}, {stale}, {origin.count - before}'


def waiter_bytes(name, origin):
    with Server(name, origin) as server:
        finish_herd(send_herd([server], ['/0.1/200/max-age=60/first'] * 10))
        before = server.resident_bytes()
        clients = send_herd([server], ['/4/200/max-age=60/many'] * 4000)
        time.sleep(2)
        grown = server.resident_bytes() - before
        for client in clients:
            client.close()
    return round(grown / len(clients))


def herd_column(name):
    origin = SlowOrigin()
    with fleet(name, origin) as servers:
        column = [fetches_for_herd(servers, origin, f'/{answer}/herd')
                  for answer in ['1.2/200/max-age=60', '7/200/max-age=60', '1.2/503/no-store']]
        wakes = sorted(wake_time(servers, trial) * 1000 for trial in range(30))
        column += [f'{statistics.median(wakes):.1f}, {wakes[-1]:.1f}', round(private_time(servers) * 1000),
                   steady_traffic(servers, origin, 200), steady_traffic(servers, origin, 2)]
    return [*column, waiter_bytes(name, origin)]


def herds():
    names = os.environ.get('SERVERS', ','.join(COALESCERS)).split(',')
    table('Four instances', *names)
    titles = ['Fetches for 500 clients; origin takes 1.2 s', 'The same; origin takes 7 s', 'The same; origin answers 503',
              'ms from the answer to the last of 500 waiters: median, worst of 30',
              'ms for 100 clients on a 300 ms private URL', 'Blocked, stale and fetches at 200 requests a second',
              'The same at 2 a second', 'Bytes per waiting client, on one instance']
    for cells in zip(titles, *map(herd_column, names)):
        row(*cells)


def cap():
    table('Three instances', '`max_concurrent`', 'Most open at the origin', 'ms for a hit meanwhile: median, worst')
    origin = SlowOrigin()
    with fleet('corral', origin, 3, conf='[upstream default]\nmax_concurrent = 64\nqueue_timeout = 1m') as servers:
        call(servers[0].port, '/0/200/max-age=600/hot')
        clients = send_herd(servers, [f'/0.05/200/max-age=60/{i}' for i in range(10000)])
        hits = [timed(call, servers[0].port, '/0/200/max-age=600/hot') for _ in range(1000)]
        assert origin.count < 10000 and all(answer.startswith(b'HTTP/1.1 200') for _, answer in finish_herd(clients))
    row('10,000 cold URLs at once', 64, origin.most_open, f'{statistics.median(hits):.2f}, {max(hits):.1f}')


def timed(action, *arguments, **options):
    began = time.monotonic()
    action(*arguments, **options)
    return (time.monotonic() - began) * 1000


def asker(server):
    """Asks on one connection, and gives the whole small response."""
    connection = socket.create_connection(('127.0.0.1', server.port))
    def ask(target, method='GET', lines=''):
        connection.sendall(f'{method} {target} HTTP/1.1\r\nHost: api.example\r\n{lines}\r\n'.encode())
        return connection.recv(65536)
    return ask


def redis_totals(redis):
    with socket.create_connection(('127.0.0.1', redis.port)) as connection:
        connection.sendall(b'INFO everything\r\nQUIT\r\n')
        info = dict(line.split(':', 1) for line in connection.makefile().read().splitlines() if ':' in line)
    return [int(info['cmdstat_evalsha'].split(',')[0][6:]), int(info['total_net_input_bytes']),
            int(info['total_net_output_bytes']), redis.cpu_seconds() * 1e6]


def sharing():
    table('1 KiB, one client', 'Median ms', 'Redis scripts run', 'Bytes to Redis', 'Bytes from Redis', "µs of Redis's CPU")
    with beside_load('Floor') as origin, fleet('corral', origin, 2) as (first, second), Server('corral', origin, cores=ANY_CORE) as alone:
        redis = first.options['redis']
        for title, server, method in [('Miss without Redis', alone, 'GET'), ('Miss with Redis', first, 'GET'),
                                      ('Miss answered from Redis', second, 'GET'), ('Hit', second, 'GET'), ('Write', first, 'DELETE')]:
            ask, before = asker(server), redis_totals(redis)
            times = [timed(ask, f'/c/1024/{i}', method) for i in range(5000)]
            row(title, f'{statistics.median(times):.3f}', *((after - was) / 5000 for after, was in zip(redis_totals(redis), before)))
        before = redis_totals(redis)
        time.sleep(10)
        row('An idle instance, each second', '', *((after - was) / 20 for after, was in zip(redis_totals(redis), before)))


def purge_spread(servers, askers, target):
    """ms from sending a purge until every instance has given up its copy."""
    for ask in askers:
        ask(target)
    began = time.monotonic()
    servers[0].purge(urls=[target])
    for ask in askers:
        while b'504' not in ask(target, lines='Cache-Control: only-if-cached\r\n')[:12]:
            pass
    return (time.monotonic() - began) * 1000


def purges():
    table('Purges', 'Result')
    with beside_load('Floor') as origin:
        with fleet('corral', origin) as servers:
            askers = list(map(asker, servers))
            times = sorted(purge_spread(servers, askers, f'/c/1024/{i}') for i in range(1000))
            row('ms to reach four instances: median, p99', f'{times[500]:.2f}, {times[990]:.2f}')
            row('5,000 writes a second for a minute', writes(servers, origin))
        with Server('corral', origin) as corral:
            def purge_tag(keys):
                Load(100, keys, 't').fill(corral)
                corral.purge(tags=['other'])
                return timed(corral.purge, tags=['many'])
            row('ms to purge a tag of 1, and of 1,000,000', ', '.join(
                f'{statistics.median(purge_tag(keys) for _ in range(3)):.2f}' for keys in [1, 10 ** 6]))


def writes(servers, origin):
    reads = Load(keys=5000)
    reads.fill(servers[1])
    clients = send_herd(servers, ['/c/1024/first'] * 50)
    began, count, sizes = time.monotonic(), 0, []
    for second in range(1, 61):
        while count < 5000 * second:
            time.sleep(max(0, began + count / 5000 - time.monotonic()))
            for client in clients:
                assert client.recv(65536).startswith(b'HTTP/1.1 200')
                client.sendall(f'DELETE /n/10/{(count := count + 1)} HTTP/1.1\r\nHost: a\r\n\r\n'.encode())
        if second % 30 == 0:
            sizes.append(f'{servers[1].resident_bytes() >> 20} MB and Redis {servers[1].options["redis"].resident_bytes() >> 20} MB')
    rate = count / (time.monotonic() - began)
    finish_herd(clients)
    before = fetches(origin)
    reads.fill(servers[1])
    return f'{rate:.0f} a second; {sizes[0]} at 30 s, {sizes[1]} at 60 s; {fetches(origin) - before - 1} of 5,000 other entries lost'


class Line:
    """A relay to Redis with a delay each way, and a rate that its connections share."""

    def __init__(self, redis, delay, megabits):
        self.redis, self.delay, self.megabits, self.busy_until = redis, delay, megabits, [0, 0]
        self.listener = socket.create_server(('127.0.0.1', 0))
        self.port = self.listener.getsockname()[1]
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            try:
                ends = [self.listener.accept()[0], socket.create_connection(('127.0.0.1', self.redis.port))]
            except ConnectionRefusedError:
                return
            for direction, (source, sink) in enumerate([ends, ends[::-1]]):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                packets = queue.SimpleQueue()
                threading.Thread(target=self.take, args=[source, packets, direction], daemon=True).start()
                threading.Thread(target=self.deliver, args=[sink, packets], daemon=True).start()

    def take(self, source, packets, direction):
        with contextlib.suppress(OSError):
            while packet := source.recv(65536):
                with self.lock:
                    sent = max(self.busy_until[direction], time.monotonic()) + len(packet) * 8e-6 / self.megabits
                    self.busy_until[direction] = sent
                packets.put((sent + self.delay, packet))
                time.sleep(max(0, sent - time.monotonic() - 0.002))
        packets.put(None)

    def deliver(self, sink, packets):
        with contextlib.suppress(OSError):
            for due, packet in iter(packets.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(packet)
            sink.shutdown(socket.SHUT_RDWR)


def large_herd(origin, count, size, line):
    """Fetches, lines about a lost Redis, ms until all have the body, and the worst ms of other misses."""
    with Server('Redis', cores=ANY_CORE) as redis, several(
            ['corral'] * count, origin, redis=Line(redis, *line) if line else redis, cores=ANY_CORE) as servers:
        while not all(server.metric('redis_up') for server in servers):
            time.sleep(0.05)
        before, others = fetches(origin), []
        with ThreadPoolExecutor(count) as pool:
            began = time.monotonic()
            herd = [pool.submit(call, server.port, f'/c/{size}/herd') for server in servers]
            while not all(future.done() for future in herd):
                others.append(timed(call, servers[len(others) % count].port, f'/c/1024/{len(others)}'))
                time.sleep(0.01)
            took = time.monotonic() - began
        assert all(len(future.result().body) == size for future in herd)
        lost = sum((server.folder / 'output').read_text().count('is lost') for server in servers)
        return fetches(origin) - before - len(others), lost, round(took * 1000), max(others, default=0.0)


def large_entries():
    table('One large entry', 'Fetches', 'Redis called lost', 'ms until all have it', 'Worst ms of other misses meanwhile')
    with beside_load('Floor') as origin:
        for count, megabytes, where, line in [
                (8, 15, 'on loopback', None), (16, 15, 'on loopback', None),
                (8, 15, '20 ms away at 1 Gbit', (0.02, 1000)), (16, 15, '20 ms away at 1 Gbit', (0.02, 1000)),
                (2, 8, 'at 100 Mbit', (0, 100))]:
            row(f'{count} instances, {megabytes} MB, Redis {where}', *large_herd(origin, count, megabytes << 20, line))


def large_misses():
    table('Misses with Redis, `memory = 256MB`', 'Most MB resident')
    for megabytes in [1, 8]:
        with beside_load('Floor') as origin, beside_load('Redis') as redis, \
                Server('corral', origin, redis=redis, memory_mb=256) as corral, ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda i: call(corral.port, f'/c/{megabytes << 20}/{i}').status, range(768 // megabytes)))
            status = Path(f'/proc/{corral.pids()[0]}/status').read_text()
            row(f'{megabytes} MB each, 16 clients', int(status.split('VmHWM:')[1].split()[0]) >> 10)


def written_url():
    table('Four instances, 4 writes a second, 500 ms origin', 'ms for a read: median, worst')
    origin = SlowOrigin()
    target = '/0.5/200/max-age=60/hot'
    with fleet('corral', origin) as servers, ThreadPoolExecutor(200) as pool:
        reads = []
        for tick in range(200):
            if tick % 10 == 0:
                pool.submit(call, servers[0].port, target, 'DELETE')
            reads.append(pool.submit(timed, call, servers[tick % 4].port, target))
            time.sleep(0.025)
        times = [read.result() for read in reads]
    row('40 reads a second', f'{statistics.median(times):.0f}, {max(times):.0f}')


PARTS = [herds, cap, sharing, purges, large_entries, large_misses, written_url]
