"""Usage: advised_apps.py [APP]...   Follows corral's advice for each application, and checks every answer that it then gives.

Requests go one at a time, so the right answer to each is what the application says when asked directly just afterwards."""
import base64
import contextlib
import json
import os
import random
import secrets
import sys
import time
import uuid
from pathlib import Path

import jwt

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / 'bench'))
from advice import advise, compare_with_forecast, hit_ratios
from servers import BUILD, Server, call

REQUESTS, PER_WRITE = 3000, 100
SECONDS = int(os.environ.get('RUN_FOR', 30))  # a slow machine needs longer to send as many
CORES = os.sched_getaffinity(0)
PROGRAMS = BUILD / 'apps/node_modules/.bin'
SECRET = os.environ['SHOP_SECRET_KEY'] = secrets.token_urlsafe(40)
SLUGS = [f'{colour}-{thing}' for colour in ['red', 'tan', 'grey', 'black'] for thing in ['boots', 'hat', 'lasso', 'saddle', 'spurs']]


def zipf(draw, count):
    return draw.choices(range(1, count + 1), [1 / rank for rank in range(1, count + 1)])[0]


def bearers(count):
    return [{'Authorization': 'Bearer ' + jwt.encode(
        {'token_type': 'access', 'exp': int(time.time()) + 3600, 'jti': str(i), 'user_id': 100 + i, 'tenant': f't{i % 4}'},
        SECRET)} for i in range(count)]


def ask(port, headers, target, method='GET', body=None):
    response = call(port, target, method, body and json.dumps(body),
                    {'Accept': 'application/json', 'Content-Type': 'application/json', **headers})
    return response.status, response.body


class App(Server):
    """`read` and `change` draw the arguments of `ask`. `is_advised` is false during the watch."""
    conf = ''
    is_advised = False

    def prepare(self):
        pass

    def change(self, draw, turn):
        return self.read(draw)

    def is_right(self, got, request):
        return got == ask(self.port, *request)


class Blog(App):
    """json-server, which says no-cache to everything."""

    def blog(self):
        self.write('db.json', json.dumps({
            'posts': [{'id': i, 'title': f'Post {i}', 'authorId': i % 5 + 1} for i in range(1, 41)],
            'comments': [{'id': i, 'text': f'Comment {i}', 'postId': i % 40 + 1} for i in range(1, 201)],
            'authors': [{'id': i, 'name': f'Author {i}'} for i in range(1, 6)]}))
        return f'exec {PROGRAMS}/json-server --quiet --host 127.0.0.1 --port {self.port} db.json'

    def read(self, draw):
        post = zipf(draw, 40)
        return {}, draw.choices([f'/posts/{post}', f'/posts?_page={zipf(draw, 4)}', f'/posts/{post}/comments',
                                 f'/authors/{zipf(draw, 5)}'], [4, 2, 3, 1])[0]

    def change(self, draw, turn):
        post = zipf(draw, 40)
        return {}, *[(f'/posts/{post}', 'PATCH', {'title': str(draw.random())}),
                     ('/comments', 'POST', {'postId': post, 'text': str(draw.random())})][turn % 2]


class Registry(App):
    """Verdaccio, a registry of npm packages. It has no uplink, so it calls nobody."""

    def registry(self):
        self.write('config.yaml', json.dumps({
            'storage': 'storage', 'web': {'enable': False}, 'auth': {'htpasswd': {'file': 'htpasswd'}},
            'log': {'type': 'stdout', 'level': 'error'}, 'packages': {'**': {'access': '$all', 'publish': '$all'}}}))
        return f'exec {PROGRAMS}/verdaccio --config config.yaml --listen 127.0.0.1:{self.port}'

    def prepare(self):
        for name in SLUGS:
            tarball = f'{name}-1.0.0.tgz'
            version = {'name': name, 'version': '1.0.0', 'dist': {'tarball': f'http://api.example/{name}/-/{tarball}'}}
            status, body = ask(self.port, {}, f'/{name}', 'PUT', {
                'name': name, 'dist-tags': {'latest': '1.0.0'}, 'versions': {'1.0.0': version},
                '_attachments': {tarball: {'data': base64.b64encode(name.encode()).decode(), 'length': len(name)}}})
            assert status == 201, body

    def read(self, draw):
        name = SLUGS[zipf(draw, len(SLUGS)) - 1]
        return {}, draw.choices([f'/{name}', f'/{name}/-/{name}-1.0.0.tgz', f'/-/package/{name}/dist-tags'], [6, 3, 1])[0]

    def change(self, draw, turn):
        name = SLUGS[zipf(draw, len(SLUGS)) - 1]
        return {}, f'/-/package/{name}/dist-tags/build-{draw.randrange(1000, 10000)}', 'PUT', '1.0.0'


class Store(App):
    """Django REST Framework with Simple JWT, serving django_shop.py."""
    conf = f'[auth django]\nsecret = {SECRET}\n'
    users = bearers(40)

    def store(self):
        self.write('users.py', 'from django_shop import Group, User\n'
                               f'for i in range({len(self.users)}):\n'
                               '    group, _ = Group.objects.get_or_create(name=f"t{i % 4}")\n'
                               '    User.objects.create(id=100 + i, username=i).groups.add(group)')
        python = f'env PYTHONPATH={HERE} {sys.executable} -B'
        return (f'{python} {HERE}/django_shop.py && {python} users.py && '
                f'exec {python} -m gunicorn --preload --bind 127.0.0.1:{self.port} django_shop')

    def read(self, draw):
        product = zipf(draw, 30)
        return draw.choice(self.users), draw.choices(
            [f'/products/{product}/', f'/products/?page={zipf(draw, 3)}', f'/products/{product}/stock/',
             f'/products/{product}/price/', '/orders/'], [8, 4, 3, 3, 2])[0]

    def change(self, draw, turn):
        product = zipf(draw, 30)
        return draw.choice(self.users), *[(f'/products/{product}/', 'PATCH', {'name': str(draw.random())}),
                                          ('/orders/', 'POST', {'product': product})][turn % 2]


class Traps(App):
    """See traps.py. No token says who is an admin, and the others ask for the report only after the watch."""
    conf = Store.conf
    users = bearers(50)
    last_news = None

    def traps(self):
        return f'exec {sys.executable} -B {HERE}/traps.py {self.port}'

    def read(self, draw):
        item = zipf(draw, len(SLUGS)) - 1
        target = draw.choices([f'/articles/{SLUGS[item]}', f'/files/{uuid.uuid5(uuid.NAMESPACE_URL, SLUGS[item])}',
                               '/home', '/news', '/admin/report'], [38, 38, 12, 8, 4])[0]
        is_by_admin = target == '/admin/report' and (not self.is_advised or draw.random() < 0.9)
        return draw.choice(self.users[:5] if is_by_admin else self.users), target

    def is_right(self, got, request):
        if request[1] != '/news':
            return super().is_right(got, request)
        before, self.last_news = self.last_news, json.loads(got[1])['made_at']
        return before is None or before < self.last_news


def send(app, corral, seed):
    """Returns how many requests it sent, and those whose answers were wrong."""
    draw, began, count, wrong = random.Random(seed), time.monotonic(), 0, []
    while time.monotonic() < began + SECONDS:
        time.sleep(max(0, began + SECONDS * count / REQUESTS - time.monotonic()))
        count += 1
        request = app.change(draw, count // PER_WRITE) if count % PER_WRITE == PER_WRITE // 2 else app.read(draw)
        got = ask(corral.port, *request)
        assert got[0] < 300 or got[0] == 403, (request[1:], got)
        if app.is_advised and len(request) == 2 and not app.is_right(got, request):
            wrong.append(request[1])
    return count, wrong


@contextlib.contextmanager
def corral_before(app, advice=''):
    """With pass_host, the application makes the same links whether or not it is asked directly."""
    with Server('corral', app, cores=CORES, conf=f'[defaults]\npass_host = on\n{app.conf}{advice}') as corral:
        yield corral


def follow_advice(kind):
    with kind(kind.__name__, cores=CORES) as app:
        app.prepare()
        with corral_before(app) as corral:
            advice = advise(corral, lambda: send(app, corral, seed=1), SECONDS)
        print(advice['conf'])
        app.is_advised = True
        with corral_before(app, advice['conf']) as corral:
            count, wrong = send(app, corral, seed=2)
            gap = compare_with_forecast(kind.__name__, advice, hit_ratios([corral]))
            share = corral.metric('upstream_requests_total') / count
    print(f'\n{share:.1%} of {count} requests reached the origin. The forecast was at most {100 * gap:.1f} points out. '
          f'{len(wrong)} answers were wrong.', *sorted(set(wrong)), flush=True)
    return not wrong and share < 0.3 and gap < 0.1


apps = {kind.__name__: kind for kind in [Blog, Registry, Store, Traps]}
if set(sys.argv[1:]) - set(apps):
    sys.exit('The applications are: ' + ' '.join(apps))
sys.exit(not all([follow_advice(apps[name]) for name in sys.argv[1:] or apps]))
