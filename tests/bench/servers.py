"""Starts corral, its peers, Redis and the bare programs, each pinned to a core."""
import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

BUILD = Path('build').resolve()
PROXY_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
PEERS = ['HAProxy', 'nginx', 'Varnish', 'Traffic Server']
os.environ['PATH'] += ':/usr/sbin'


def free_port():
    with socket.create_server(('127.0.0.1', 0)) as probe:
        return probe.getsockname()[1]


def call(port, target, method='GET', body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection('127.0.0.1', port, timeout=60)) as connection:
        connection.request(method, target, body, {'Host': 'api.example', **(headers or {})})
        response = connection.getresponse()
        response.body = response.read()
        return response


class Server:
    """Options: tls, log, redis (a Server), memory_mb, conf (corral's), workers and cores."""

    def __init__(self, name, origin=None, **options):
        self.name, self.origin, self.options = name, origin, options
        self.port, self.admin, self.tls_port = free_port(), free_port(), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix='corral-bench-', dir='/dev/shm' if name == 'nginx' else None))
        self.folder.chmod(0o777)
        self.memory_mb = options.get('memory_mb', 1024)
        if options.get('tls'):
            subprocess.run('openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a '
                           '-out cert -keyout key && cat cert key >site.pem',
                           shell=True, cwd=self.folder, check=True, capture_output=True)
        self.start()

    def start(self):
        command = getattr(self, self.name.lower().replace(' ', '_'))()
        self.process = subprocess.Popen(
            f'exec >output 2>&1; {command}', shell=True, cwd=self.folder, start_new_session=True,
            preexec_fn=lambda: os.sched_setaffinity(0, self.options.get('cores', {PROXY_CORE})))
        self.await_port()

    def await_port(self):
        for _ in range(3000):
            with contextlib.suppress(OSError), socket.create_connection(('127.0.0.1', self.port)):
                return
            if self.process.poll() is not None:
                break
            time.sleep(0.01)
        raise RuntimeError(f'{self.name} did not start: {(self.folder / "output").read_text()}')

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.pids():
            os.kill(pid, signal.SIGKILL)
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def pids(self):
        found = [self.process.pid] if self.process.poll() is None else []
        for pid in found:
            for children in Path(f'/proc/{pid}/task').glob('*/children'):
                with contextlib.suppress(OSError):
                    found += map(int, children.read_text().split())
        return found

    def cpu_seconds(self):
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids())

    def resident_bytes(self):
        return sum(int(Path(f'/proc/{pid}/status').read_text().split(kind)[1].split()[0]) * 1024
                   for pid in self.pids() for kind in ['RssAnon:', 'RssShmem:'])

    def peak_bytes(self):
        return sum(int(Path(f'/proc/{pid}/status').read_text().split('VmHWM:')[1].split()[0]) * 1024 for pid in self.pids())

    def metric(self, name):
        lines = call(self.admin, '/metrics').body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith('corral_' + name))

    def purge(self, **body):
        headers = {'Host': 'localhost', 'Content-Type': 'application/json'}
        assert call(self.admin, '/purge', 'POST', json.dumps(body), headers).status == 200

    def write(self, name, text):
        (self.folder / name).write_text(text + '\n')

    def when(self, option, text, otherwise=''):
        return text if self.options.get(option) else otherwise

    def floor(self):
        return f'exec {BUILD}/floor {self.port}'

    def relay(self):
        return f'exec {BUILD}/relay {self.port} {self.origin.port}'

    def redis(self):
        return f'exec redis-server --bind 127.0.0.1 --port {self.port} --save ""'

    def corral(self):
        redis = self.options.get('redis')
        self.write('conf', f'''[server]
            {self.when('log', 'access_log = access')}
            {self.when('tls', f'listen_tls = {self.tls_port}{os.linesep}tls_certificate = site.pem')}
            [cache]
            memory = {self.memory_mb}MB
            {self.options.get('conf', '')}''')
        return (f'exec {self.options.get("binary", BUILD / "corral")} -c conf --listen {self.port} --admin {self.admin} '
                f'--workers {self.options.get("workers", 1)} --upstream http://127.0.0.1:{self.origin.port} '
                + (f'--redis redis://127.0.0.1:{redis.port}' if redis else ''))

    def haproxy(self):
        self.write('conf', f'''global
            nbthread 1
            maxconn 9000
            {self.when('log', 'log stdout format raw local0')}
        cache api
            total-max-size {self.memory_mb}
            max-object-size 4000000
            max-age 86400
        listen front
            mode http
            {self.when('log', f'log global{os.linesep}option httplog')}
            timeout connect 5s
            timeout client 1m
            timeout server 1m
            bind 127.0.0.1:{self.port}
            {self.when('tls', f'bind 127.0.0.1:{self.tls_port} ssl crt site.pem alpn h2,http/1.1')}
            http-reuse always
            http-request cache-use api
            http-response cache-store api
            server api 127.0.0.1:{self.origin.port}''')
        return 'exec haproxy -db -f conf'

    def nginx(self):
        temporary = ' '.join(f'{use}_temp_path {use};' for use in ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'])
        self.write('conf', f'''daemon off; pid pid; error_log stderr; worker_processes 1;
            events {{ worker_connections 18000; }}
            http {{
                access_log {self.when('log', 'access combined buffer=64k', 'off')};
                sendfile on; tcp_nopush on; keepalive_requests 1000000000; {temporary}
                open_file_cache max=12000 inactive=10m;
                proxy_cache_path cache keys_zone=api:64m max_size=2g inactive=1h use_temp_path=off;
                upstream api {{ server 127.0.0.1:{self.origin.port}; keepalive 256; keepalive_requests 1000000000; }}
                server {{
                    listen 127.0.0.1:{self.port} backlog=4096;
                    {self.when('tls', f'listen 127.0.0.1:{self.tls_port} ssl http2 backlog=4096; ssl_protocols TLSv1.3;'
                                      'ssl_certificate site.pem; ssl_certificate_key site.pem;')}
                    location / {{
                        proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";
                        proxy_cache api; proxy_cache_lock on; proxy_cache_revalidate on;
                        proxy_cache_background_update on;
                        proxy_cache_use_stale updating error timeout http_500 http_502 http_503 http_504;
                    }}
                }}
            }}''')
        return f'exec nginx -p {self.folder} -c conf -e stderr'

    def varnish(self):
        self.write('conf', f'vcl 4.1; backend api {{ .host = "127.0.0.1"; .port = "{self.origin.port}"; }}')
        return (self.when('log', f'varnishncsa -n {self.folder}/run -t 30 -w access & ')
                + f'exec varnishd -F -j none -T none -a 127.0.0.1:{self.port} -f {self.folder}/conf '
                f'-n {self.folder}/run -s malloc,{self.memory_mb}m -p listen_depth=4096')

    def traffic_server(self):
        ports = f'{self.port}:ip-in=127.0.0.1' + self.when('tls', f' {self.tls_port}:ssl:ip-in=127.0.0.1')
        records = {
            'http.server_ports': ports, 'admin.user_id': '#-1', 'crash_log_helper': 'NULL',
            'local_state_dir': self.folder, 'log.logfile_dir': self.folder, 'ssl.server.cert.path': self.folder,
            'exec_thread.autoconfig': 0, 'exec_thread.limit': 1, 'exec_thread.affinity': 0,
            'log.logging_enabled': self.when('log', 3, 0), 'net.listen_backlog': 4096,
            'http.wait_for_cache': 1, 'cache.ram_cache.size': 1 << 29, 'cache.enable_read_while_writer': 1,
            'cache.read_while_writer.max_retries': 100, 'http.cache.max_open_read_retries': 500,
            'http.cache.open_read_retry_time': 10, 'http.cache.max_open_write_retries': 500,
            'http.cache.open_write_fail_action': 5}
        shutil.copytree('/etc/trafficserver', self.folder, dirs_exist_ok=True)
        self.write('records.config', '\n'.join(
            f'CONFIG proxy.config.{name} {"INT" if isinstance(value, int) else "STRING"} {value}'
            for name, value in records.items()))
        self.write('remap.config', f'map / http://127.0.0.1:{self.origin.port}/\n'
                                   f'map https://api.example/ http://127.0.0.1:{self.origin.port}/')
        self.write('storage.config', f'{self.folder} 1G')
        self.write('ssl_multicert.config', self.when('tls', 'dest_ip=* ssl_cert_name=site.pem'))
        return f'PROXY_CONFIG_CONFIG_DIR={self.folder} exec traffic_server'


def beside_load(name):
    return Server(name, cores={LOAD_CORE})


@contextlib.contextmanager
def several(names, origin, **options):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Server(name, origin, **options)) for name in names]
