"""An API behind a login: how much of it still reaches the origin, and what tokens and patterns cost a hit."""
import contextlib

from load import Load, costs, row, table
from servers import LOAD_CORE, PROXY_CORE, Server, beside_load
from shop_load import WRITES, Customers
from shop_origin import STOCK_SECONDS, Shop

SECONDS = 30
ROUTES = f'''[defaults]
auth = shop
share_by = sub
ttl = 10m
[route GET /products]
share_by = all
[route GET /products/{{id}}/stock]
share_by = all
ttl = {STOCK_SECONDS}s
[route GET /prices/{{id}}]
share_by = tenant
[route PUT /products/{{id}}]
on_write_purge = /products?*, /products/{{id}}/stock
'''


class ShopServer(Server):
    def nginx(self):
        """The same lifetimes and sharing, with the verdicts of auth_request cached for as long. It cannot purge."""
        temporary = ' '.join(f'{use}_temp_path {use};' for use in ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'])
        locations = '\n'.join(
            f'location {path} {{ proxy_pass http://api; proxy_cache_key {owner}$request_uri; proxy_cache_valid 200 {ttl}; }}'
            for path, owner, ttl in [('/products', '', '10m'), ('~ /stock$', '', f'{STOCK_SECONDS}s'),
                                     ('/prices/', '$tenant', '10m'), ('/', '$user', '10m')])
        self.write('conf', f'''daemon off; pid pid; error_log stderr; worker_processes 1;
            events {{ worker_connections 4096; }}
            http {{
                access_log off; keepalive_requests 1000000000; {temporary}
                proxy_cache_path cache keys_zone=api:16m use_temp_path=off;
                upstream api {{ server 127.0.0.1:{self.origin.port}; keepalive 64; }}
                server {{
                    listen 127.0.0.1:{self.port} backlog=4096;
                    proxy_http_version 1.1; proxy_set_header Connection ""; proxy_cache api; proxy_cache_lock on;
                    auth_request /whoami;
                    auth_request_set $user $upstream_http_x_user;
                    auth_request_set $tenant $upstream_http_x_tenant;
                    location = /whoami {{
                        internal; proxy_pass http://api; proxy_pass_request_body off;
                        proxy_set_header Connection ""; proxy_set_header Content-Length "";
                        proxy_cache_key $http_authorization; proxy_cache_valid 200 10m;
                    }}
                    {locations}
                }}
            }}''')
        return f'exec nginx -p {self.folder} -c conf -e stderr'


@contextlib.contextmanager
def shop_fleet(name, origin, routes=ROUTES):
    """Three instances before a Shop."""
    cores = {PROXY_CORE, LOAD_CORE}
    with contextlib.ExitStack() as stack:
        redis = stack.enter_context(Server('Redis', cores=cores))
        yield [stack.enter_context(ShopServer(name, origin, redis=redis, cores=cores, conf=origin.auth_section() + routes))
               for _ in range(3)]


def compare(title, writes):
    origin, runs = Shop(), {}
    for name in ['corral', 'nginx']:
        with shop_fleet(name, origin) as servers:
            runs[name] = Customers(origin, servers, writes=writes).run(SECONDS)
    corral, nginx = runs.values()
    table(f'{title}: requests at the origin', 'Sent by clients', 'Ideal', 'corral', 'nginx with auth_request')
    for kind in sorted(corral.sent) + ['checks']:
        row(kind.capitalize(), corral.sent[kind], corral.ideal[kind], corral.seen[kind], nginx.seen[kind])
    sent = corral.sent.total()
    row('All', sent, *(f'{count.total()} ({count.total() / sent:.1%})' for count in [corral.ideal, corral.seen, nginx.seen]))
    row('Times the ideal', '', '', *(f'{run.seen.total() / run.ideal.total():.2f}' for run in runs.values()))
    table(f'{title}: wrong answers', 'corral', 'nginx with auth_request')
    for words, fault in [("Another user's or tenant's", 'crossed'), ('Given to a bad token', 'bad token'),
                         ('Older than a confirmed write', 'outdated'), ('Errors', 'failed')]:
        row(words, corral.faults[fault], nginx.faults[fault])
    assert not corral.faults.total(), 'corral gave wrong answers'


def shop():
    compare('The shop', WRITES)


def shop_taking_orders():
    """The hard case: all users' orders have one URL, so each new order purges everyone's."""
    compare('The shop, with a fifth of writes to /orders', {**WRITES, 'POST /orders': 1})


def tokens_and_patterns():
    table('corral: µs of CPU per 1 KiB hit', 'Without', 'With', 'Ratio')
    issuer = Shop()
    with_token = Load(headers={'Authorization': f'Bearer {issuer.users[0].token}'})
    one = '[route GET /c/1024/products/{id}]\nttl = 1m\n'
    shapes = ['/c/1024/things%d/{id}', '/c/{size}/products/{id}/part%d', '/{kind}/1024/group%d/{id}/*']
    thousand = one + ''.join(f'[route GET {shapes[i % 3] % i}]\nttl = 1m\n' for i in range(999))
    behind_login = f'{one}auth = shop\nshare_by = tenant\n{issuer.auth_section()}'
    with beside_load('Floor') as origin, contextlib.ExitStack() as stack:
        plain, patterned, guarded = (stack.enter_context(Server('corral', origin, conf=conf))
                                     for conf in [one, thousand, behind_login])
        base, *others = costs([(plain, Load()), (guarded, with_token), (patterned, Load())])
        assert guarded.metric('auth_passed_total') > 1000 * guarded.metric('auth_failed_total')
    for title, cost in zip(['A remembered 800-byte token', '1,000 patterned routes, not one'], others):
        row(title, base, cost, f'{cost / base:.2f}')


PARTS = [shop, shop_taking_orders, tokens_and_patterns]
