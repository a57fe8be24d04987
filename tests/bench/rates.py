"""How closely max_rate keeps to an origin's limit."""
import concurrent.futures
import http.server
import signal
import threading
import time
import types

from load import row, table
from servers import beside_load, call, several


class Metered(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'

    def do_GET(self):
        self.server.arrivals.append(time.monotonic())
        self.wfile.write(b'HTTP/1.1 200 OK\r\nCache-Control: max-age=600\r\nContent-Length: 0\r\n\r\n')


def crash(server):
    server.process.send_signal(signal.SIGKILL)
    server.process.wait()
    server.start()


def rate_limits():
    table('max_rate, on three instances', 'Cold URLs', 'Got 200', 'Seconds', 'Most that the origin saw in a window')
    for limit, window, urls, crashes in [('5/s', 1, 30, 0), ('100/s', 1, 500, 0), ('1000/d', 86400, 1200, 6)]:
        with http.server.ThreadingHTTPServer(('127.0.0.1', 0), Metered) as mock, beside_load('Redis') as redis, \
                several(['corral'] * 3, types.SimpleNamespace(port=mock.server_port), redis=redis,
                        conf=f'[upstream default]\nmax_rate = {limit}') as fleet, \
                concurrent.futures.ThreadPoolExecutor(30) as clients:
            mock.arrivals, statuses, start = [], [], time.monotonic()
            threading.Thread(target=mock.serve_forever, daemon=True).start()
            for part in range(crashes or 1):
                statuses += clients.map(lambda n: call(fleet[n % 3].port, f'/{n}').status, range(part, urls, crashes or 1))
                if crashes:
                    crash(fleet[part % 3])
            seconds = time.monotonic() - start
            mock.shutdown()
        most = max(sum(first <= at <= first + window for at in mock.arrivals) for first in mock.arrivals)
        row(limit + (f', with {crashes} crashes' if crashes else ''), urls, statuses.count(200), seconds, most)


PARTS = [rate_limits]
