"""What GraphQL adds to a hit, and to the worker's time for a large response."""
import hashlib
import json
import statistics
import sys
import time
from pathlib import Path

from load import Load, costs, row, table
from servers import LOAD_CORE, Server, call

JSON = {'Content-Type': 'application/json'}
ROUTE = '[route /]\nmethods = GET, POST\n'
QUERY = '''query Product($id: ID!, $currency: Currency, $reviews: Int) {
  product(id: $id) { id name description stock price(currency: $currency) { amount currency __typename }
    images { url width height __typename } reviews(first: $reviews) { ...Review __typename } __typename }
}

fragment Review on Review { id stars text createdAt author { id name avatar __typename } __typename }'''
EXTENSIONS = {'persistedQuery': {'version': 1, 'sha256Hash': hashlib.sha256(QUERY.encode()).hexdigest()}}


class Origin(Server):
    def origin_of_graphql(self):
        return f'exec {sys.executable} -B {Path(__file__).resolve().with_name("graphql_origin.py")} {self.port}'


def envelope(**members):
    return json.dumps({'operationName': 'Product', 'variables': {'id': '7', 'currency': 'EUR', 'reviews': 5}, **members},
                      separators=(',', ':'))


def hits(origin):
    def post(body):
        return Load(keys=2000, path='graphql/@', method='POST', body=body, headers=JSON)
    in_url = json.dumps(EXTENSIONS, separators=(',', ':'))
    in_url = ''.join(letter if letter.isalnum() else f'%{ord(letter):02X}' for letter in in_url)
    loads = {'A plain GET': Load(keys=2000),
             f'A query by POST, {len(envelope(query=QUERY))} bytes': post(envelope(query=QUERY)),
             'A hash by POST': post(envelope(extensions=EXTENSIONS)),
             'A hash by GET': Load(keys=2000, path=f'graphql/@?operationName=Product&extensions={in_url}')}
    with Server('corral', origin, conf=ROUTE) as corral:
        call(corral.port, '/c/1024/graphql', 'POST', envelope(query=QUERY, extensions=EXTENSIONS), JSON)
        figures = costs([(corral, load) for load in loads.values()], 1)
    table('1 KiB hit', 'µs of CPU', 'Times a plain one')
    for title, figure in zip(loads, figures):
        row(title, figure, f'{figure / figures[0]:.2f}')


def thread_milliseconds(server, name):
    tasks = Path(f'/proc/{server.process.pid}/task').iterdir()
    return sum(int((task / 'schedstat').read_text().split()[0]) for task in tasks
               if (task / 'comm').read_text().strip() == name) / 1e6


def large_misses(origin):
    """The worker's time for one such response bounds how long its other clients can wait for it."""
    table('1 MB miss: ms of CPU', 'On the worker', 'On the helper thread')
    cases = {'Not GraphQL': ('c', '{}', ''), 'GraphQL': ('c', envelope(query=QUERY), ''),
             'GraphQL with errors': ('e', envelope(query=QUERY), ''),
             '`graphql_purge = objects`': ('c', envelope(query=QUERY), 'graphql_purge = objects')}
    threads = ['corral-worker', 'corral-helper']
    for title, (kind, body, conf) in cases.items():
        with Server('corral', origin, conf=ROUTE + conf) as corral:
            rounds = []
            for key in range(30):
                before = [thread_milliseconds(corral, name) for name in threads]
                response = call(corral.port, f'/{kind}/1000000/{key}', 'POST', body, JSON)
                assert len(response.body) >= 10 ** 6 and ('graphql-errors' in response.headers['Cache-Status']) == (kind == 'e')
                time.sleep(0.01)
                rounds.append([thread_milliseconds(corral, name) - start for name, start in zip(threads, before)])
        row(title, *map(statistics.median, zip(*rounds)))


def graphql():
    with Origin('origin of GraphQL', cores={LOAD_CORE}) as origin:
        hits(origin)
        large_misses(origin)


PARTS = [graphql]
