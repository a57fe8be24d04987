"""What one kind of trouble costs the healthy traffic beside it, on three instances."""
import asyncio
import contextlib
import itertools
import json
import multiprocessing
import socket
import time

from load import fetches, row, table
from servers import Server, beside_load, call

SECONDS, RATE, HOT_KEYS = 5, 300, 50
numbers = itertools.count()


async def exchange(link, method, target, body='', host='api.example'):
    """Returns the status, and reads the body away."""
    reader, writer = link
    writer.write(f'{method} {target} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n'
                 f'Content-Length: {len(body)}\r\n\r\n{body}'.encode())
    head = (await reader.readuntil(b'\r\n\r\n')).lower()
    left = int(head.split(b'content-length:')[1].split()[0])
    while left:
        left -= len(await reader.readexactly(min(left, 1 << 18)))
    return int(head.split()[1])


def connect(port):
    return asyncio.open_connection('127.0.0.1', port, limit=1 << 20)


async def healthy(servers):
    """Of ten requests, eight are hits, one is a miss and one a write. Returns times and errors."""
    times, errors, idle = [], 0, {server.port: [] for server in servers}

    async def one(turn):
        nonlocal errors
        port, began = servers[turn % len(servers)].port, time.monotonic()
        request = {0: ('GET', f'/c/1024/new/{next(numbers)}'), 1: ('PUT', f'/n/64/item/{turn}', '{}')}
        try:
            link = idle[port].pop() if idle[port] else await connect(port)
            status = await asyncio.wait_for(exchange(link, *request.get(turn % 10, ('GET', f'/c/1024/hot/{turn % HOT_KEYS}'))), 10)
            idle[port].append(link)
        except (OSError, EOFError, IndexError, asyncio.TimeoutError):
            status = 0
        errors += status != 200
        times.append(time.monotonic() - began)

    began, tasks = time.monotonic(), []
    for turn in range(SECONDS * RATE):
        await asyncio.sleep(began + turn / RATE - time.monotonic())
        tasks.append(asyncio.create_task(one(turn)))
    await asyncio.gather(*tasks)
    return sorted(times), errors


async def keep_asking(port, target, pause=0):
    for _ in range(10 ** 6):
        with contextlib.suppress(OSError, EOFError, IndexError):
            link = await connect(port)
            for _ in range(10 ** 6):
                await exchange(link, 'GET', target())
                await asyncio.sleep(pause)
        await asyncio.sleep(0.1)


def crowd(servers, count, target, pause=0):
    return asyncio.gather(*(keep_asking(servers[i % len(servers)].port, target, pause) for i in range(count)))


async def nothing(servers):
    await asyncio.sleep(3600)


async def failing(servers):
    await crowd(servers, 30, lambda: f'/f/64/broken/{next(numbers)}', 0.03)


async def hanging(servers):
    await crowd(servers, 1500, lambda: f'/h/64/poll/{next(numbers)}')


async def stalled(servers):
    readers = [socket.socket() for _ in range(300)]
    for i, reader in enumerate(readers):
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        reader.connect(('127.0.0.1', servers[i % len(servers)].port))
        reader.sendall(f'GET /t/{8 << 20}/download/{i} HTTP/1.1\r\nHost: api.example\r\n\r\n'.encode())
        await asyncio.sleep(0.01)
    await asyncio.sleep(3600)


async def herds(servers):
    async def once(server, target):
        await exchange(await connect(server.port), 'GET', target)
    for key in range(100):
        await asyncio.gather(asyncio.sleep(1), *(once(server, f'/t/{15 << 20}/report/{key}') for server in servers * 4),
                             return_exceptions=True)


async def flood(servers):
    await crowd(servers, 12, lambda: f'/t/32768/scan/{next(numbers)}', 0.002)


async def purging(servers):
    link, began = await connect(servers[0].admin), time.monotonic()
    for turn in range(100 * SECONDS * 2):
        await asyncio.sleep(began + turn / 100 - time.monotonic())
        body = json.dumps({'tags': [f'tag-{turn}-{i}' for i in range(10)]})
        assert await exchange(link, 'POST', '/purge', body, 'localhost') == 200


TROUBLES = {'None': nothing, 'A failing route': failing, 'A hanging route': hanging, '300 stalled readers': stalled,
            'Herds on 15 MB entries': herds, 'A flood of new URLs': flood, '1,000 tag purges a second': purging}


def measure(name, trouble):
    with contextlib.ExitStack() as stack:
        origin, redis = stack.enter_context(beside_load('Floor')), stack.enter_context(beside_load('Redis'))
        servers = [stack.enter_context(Server(name, origin, redis=redis, memory_mb=256)) for _ in range(3)]
        for server, key in itertools.product(servers, range(HOT_KEYS)):
            call(server.port, f'/c/1024/hot/{key}')
        before = fetches(origin, 'c')
        neighbour = multiprocessing.Process(target=lambda: asyncio.run(trouble(servers)))
        neighbour.start()
        stack.callback(neighbour.kill)
        time.sleep(0.5)
        times, errors = asyncio.run(healthy(servers))
        assert neighbour.is_alive()
        return dict(p99=times[len(times) * 99 // 100] * 1000, errors=errors, peak=max(server.peak_bytes() for server in servers),
                    extra=fetches(origin, 'c') - before - SECONDS * RATE // 10)


def neighbours():
    table('Bad neighbour', 'Errors', 'Extra fetches', 'Peak MB, of 334', 'p99 in ms', "nginx's", "Varnish's")
    for title, trouble in TROUBLES.items():
        ours = measure('corral', trouble)
        theirs = [measure(name, trouble) for name in ['nginx', 'Varnish'] if trouble is not purging]
        row(title, ours['errors'], ours['extra'], ours['peak'] >> 20, ours['p99'],
            *([f'{peer["p99"]:.1f}' + (f', {peer["errors"]} errors' if peer['errors'] else '') for peer in theirs] or ['', '']))


PARTS = [neighbours]
