"""What an idle connection holds, and what a handover takes."""
import contextlib
import os
import re
import signal
import socket
import ssl
import subprocess
import time

from load import Load, fetches, row, table
from servers import BUILD, Server, beside_load

COUNT = 2000
HTTP1 = b'GET /c/1024/idle HTTP/1.1\r\nHost: a\r\n\r\n'
HTTP2_START = b'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0'
HTTP2_HEAD = b'\x82\x86\x04\x0c/c/1024/idle\x01\x01a'


def http2(streams):
    return HTTP2_START + b''.join(
        len(HTTP2_HEAD).to_bytes(3, 'big') + b'\1\5' + (2 * i + 1).to_bytes(4, 'big') + HTTP2_HEAD
        for i in range(streams))


def bytes_per_connection(origin, secure, request, answers):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with Server('corral', origin, tls=True) as corral, contextlib.ExitStack() as stack:
        def connect(count):
            for _ in range(count):
                connection = socket.create_connection(('127.0.0.1', corral.tls_port if secure else corral.port))
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = stack.enter_context(context.wrap_socket(connection) if secure else connection)
                connection.sendall(request)
                left = 1024 * answers
                while left > 0:
                    received = connection.recv(1 << 20)
                    assert received
                    left -= len(received)
        connect(100)
        before = corral.resident_bytes()
        connect(COUNT)
        assert corral.metric('client_connections ') == 100 + COUNT
        return f'{(corral.resident_bytes() - before) / COUNT:,.0f}'


def connection_memory():
    table('corral: bytes per idle connection, beside the kernel\'s', 'Plain', 'TLS')
    with beside_load('Floor') as origin:
        for title, request, answers in [('HTTP/1.1', HTTP1, 1), ('HTTP/2, after one request', http2(1), 1),
                                        ('HTTP/2, after 40 at once', http2(40), 40)]:
            row(title, *(bytes_per_connection(origin, secure, request, answers) for secure in (False, True)))


def handover():
    table('Handover', 'ms until the new process serves', 'Fetches after')
    load = Load(keys=100000)
    with beside_load('Floor') as origin, Server('corral', origin) as corral:
        load.fill(corral)
        before, began = fetches(origin), time.monotonic()
        answer = subprocess.run([BUILD / 'corral', 'upgrade', str(corral.process.pid)],
                                check=True, capture_output=True, text=True).stdout
        taken = time.monotonic() - began
        try:
            corral.process.wait()
            load.fill(corral)
            row('100,000 entries of 1 KiB', taken * 1000, fetches(origin) - before - 1)
        finally:
            os.kill(int(re.search(r'\d+', answer)[0]), signal.SIGKILL)


PARTS = [connection_memory, handover]
