"""What it costs to reach an origin over https, and to carry a WebSocket's frames."""
import contextlib
import os
import socket
import statistics
import subprocess
import types

from load import ROUNDS, Load, costs, output_of, row, table
from servers import BUILD, LOAD_CORE, Server, beside_load

NAMES = ['corral', 'HAProxy', 'nginx']
TUNNELS = 64


class TlsFront(Server):
    """Puts TLS before an origin."""

    def haproxy(self):
        subprocess.run('openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost '
                       '-out cert -keyout key && cat cert key >site.pem',
                       shell=True, cwd=self.folder, check=True, capture_output=True)
        self.write('conf', f'''global
            nbthread 1
            maxconn 5000
        listen front
            timeout connect 5s
            timeout client 1m
            timeout server 1m
            bind 127.0.0.1:{self.port} ssl crt site.pem
            server api 127.0.0.1:{self.origin.port}''')
        return 'exec haproxy -db -f conf'


class Proxy(Server):
    """Reaches its origin through the TlsFront in the option `front`, or else carries WebSockets."""

    def change(self, old, new):
        text = (self.folder / 'conf').read_text()
        assert old in text, old
        self.write('conf', text.replace(old, new))

    def corral(self):
        command, front = super().corral(), self.options.get('front')
        if not front:
            return command
        self.change('[cache]', f'[upstream default]\nca_file = {front.folder}/cert\n[cache]')
        return command.replace(f'http://127.0.0.1:{self.origin.port}', f'https://localhost:{front.port}')

    def haproxy(self):
        command, front = super().haproxy(), self.options.get('front')
        if front:
            self.change(f'api 127.0.0.1:{self.origin.port}', f'api 127.0.0.1:{front.port} ssl ca-file {front.folder}/cert')
        return command

    def nginx(self):
        command, front = super().nginx(), self.options.get('front')
        if front:
            self.change(f'server 127.0.0.1:{self.origin.port}', f'server 127.0.0.1:{front.port}')
            self.change('proxy_pass http:', 'proxy_ssl_protocols TLSv1.3; proxy_pass https:')
        else:
            self.change('Connection ""', 'Connection upgrade; proxy_set_header Upgrade $http_upgrade')
        return command


@contextlib.contextmanager
def proxies(origin, **options):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Proxy(name, origin, memory_mb=256, **options)) for name in NAMES] + [
            stack.enter_context(Proxy('corral', origin, memory_mb=256, binary=BUILD / 'previous/corral', **options))]


HTTPS_LOADS = {
    '1 KiB uncacheable': Load(kind='n', order='counted', connections=64),
    '100 KB upload': Load(kind='n', order='counted', method='POST', body='x' * 100000, connections=64),
    '1 MiB uncacheable': Load(1 << 20, kind='n', order='counted', connections=16)}


def https_origins():
    table('µs of CPU per request to an https origin', *NAMES, 'Release 0.1.0')
    with beside_load('Floor') as origin, \
            TlsFront('HAProxy', origin, cores={LOAD_CORE}) as front, \
            proxies(origin, front=front) as servers:
        for title, load in HTTPS_LOADS.items():
            for server in servers:
                output_of(load.wrk(server, 1))  # so that later connections have tickets to resume with
            row(title, *costs([(server, load) for server in servers], 1))


def read_head(end):
    head = b''
    while not head.endswith(b'\r\n\r\n'):
        head += end.recv(1) or b'closed\r\n\r\n'
    return head


def open_tunnel(server, listener, stack):
    client = stack.enter_context(socket.create_connection(('127.0.0.1', server.port)))
    upgrade = b'Connection: Upgrade\r\nUpgrade: websocket\r\n'
    client.sendall(b'GET /%d HTTP/1.1\r\nHost: a\r\n%bSec-WebSocket-Version: 13\r\n' % (client.fileno(), upgrade)
                   + b'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n')
    origin = stack.enter_context(listener.accept()[0])
    read_head(origin)
    origin.sendall(b'HTTP/1.1 101 Switching Protocols\r\n%bSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n' % upgrade)
    assert read_head(client).startswith(b'HTTP/1.1 101')
    for end in client, origin:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client, origin


def frame_cost(server, tunnels, size, volleys):
    """No proxy reads the frames, so any bytes will do."""
    frame, used = os.urandom(size), server.cpu_seconds()
    for volley in range(volleys):
        for ends in tunnels:
            ends[volley % 2].sendall(frame)
        for ends in tunnels:
            assert ends[1 - volley % 2].recv(size, socket.MSG_WAITALL) == frame
    return (server.cpu_seconds() - used) / (volleys * len(tunnels)) * 1e6


def websockets():
    table('µs of CPU per WebSocket frame', *NAMES, 'Release 0.1.0')
    with socket.create_server(('127.0.0.1', 0)) as listener, contextlib.ExitStack() as stack:
        servers = stack.enter_context(proxies(types.SimpleNamespace(port=listener.getsockname()[1])))
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {LOAD_CORE})
        tunnels = [[open_tunnel(server, listener, stack) for _ in range(TUNNELS)] for server in servers]
        for title, size, volleys in [('100 bytes', 100, 600), ('32 KiB', 32768, 200)]:
            rounds = [[frame_cost(*pair, size, volleys) for pair in zip(servers, tunnels)] for _ in range(ROUNDS)]
            row(title, *map(statistics.median, zip(*rounds)))


PARTS = [https_origins, websockets]
