"""Usage: run.py PAGE   Runs the page's `sh` blocks in one shell, as its reader would.

Each must print the `text` block that follows it, or nothing if none does. There, … stands for any text
within a line, and a line of … alone for any lines. A `bash` block installs packages, and is not run.
"""
import contextlib
import fcntl
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

PATIENCE_SECONDS = 120
END = b'the-block-has-ended\n'
OWN_NETWORK = ['unshare', '--net', '--map-root-user']
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def steps_of(page):
    blocks = re.findall(r'^```(\w+)\n(.*?)^```$', page, re.M | re.S) + [('', '')]
    return [(commands, after if next_kind == 'text' else '')
            for (kind, commands), (next_kind, after) in zip(blocks, blocks[1:]) if kind == 'sh']


def matches(expected, output):
    lines = (r'(?:.*\n)*' if line == '…' else '.*'.join(map(re.escape, line.split('…'))) + r'\n'
             for line in expected.splitlines())
    return re.fullmatch(''.join(lines), output)


def get_ports(page):
    """The page's ports are fixed, so it gets a network of its own where the system allows one."""
    if sys.argv[-1] == '--inside':
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack('16sH22x', b'lo', IFF_UP))
    elif subprocess.run(' '.join([*OWN_NETWORK, 'true']), shell=True, capture_output=True).returncode == 0:
        os.execvp(OWN_NETWORK[0], [*OWN_NETWORK, sys.executable, '-B', *sys.argv, '--inside'])
    for port in re.findall(r'\d+', re.search(r'with ports (.*?) free', page)[1]):
        try:
            socket.create_server(('127.0.0.1', int(port))).close()
        except OSError as error:
            sys.exit(f'The tutorial needs port {port}: {error.strerror}')


def output_of(shell, commands):
    shell.stdin.write(f'{{\n{commands}}} </dev/null\necho '.encode() + END)
    output = b''
    while not output.endswith(END):
        more = select.select([shell.stdout], [], [], PATIENCE_SECONDS)[0] and shell.stdout.read(1 << 16)
        if not more:
            return output.decode() + '(the commands never ended)\n'
        output += more
    return output.removesuffix(END).decode()


@contextlib.contextmanager
def new_shell(folder):
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith('_proxy')}
    shell = subprocess.Popen(['bash'], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                             env={**environment, 'TMPDIR': folder}, bufsize=0, start_new_session=True)
    try:
        yield shell
    finally:
        os.killpg(shell.pid, signal.SIGKILL)


def main():
    page = Path(sys.argv[1]).read_text(encoding='utf-8')
    steps = steps_of(page)
    assert steps, 'the page has no commands'
    get_ports(page)
    with tempfile.TemporaryDirectory(prefix='corral-tutorial-') as folder, new_shell(folder) as shell:
        for commands, expected in steps:
            output = output_of(shell, commands)
            if not matches(expected, output):
                logs = output_of(shell, 'tail -n 20 *.log\n')
                sys.exit(f'These commands:\n{commands}\nprinted:\n{output}\nbut the page says:\n{expected}\n{logs}')
    print(f'{len(steps)} blocks of commands printed what the page says')


main()
