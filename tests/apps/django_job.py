"""Puts two instances with django.conf before django_shop.py, and uses the API as its clients would."""
import contextlib
import json
import os
import secrets
import sys
import time
import unittest
from pathlib import Path

import jwt

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / 'bench'))
from servers import Server, call

SECRET = os.environ['SHOP_SECRET_KEY'] = secrets.token_urlsafe(40)
CONF = (HERE / 'django.conf').read_text()


class Django(Server):
    def django(self):
        return (f'{sys.executable} -B {HERE}/django_shop.py && exec {sys.executable} -B -m gunicorn --threads 4 '
                f'--pythonpath {HERE} --bind 127.0.0.1:{self.port} django_shop')


def ask(server, token, target, method='GET', body=None, **headers):
    headers = {'Accept': 'application/json', 'Content-Type': 'application/json',
               **({'Authorization': f'Bearer {token}'} if token else {}), **headers}
    response = call(server.port, target, method, body and json.dumps(body), headers)
    response.json = json.loads(response.body or 'null')
    response.is_hit = '; hit' in response.getheader('Cache-Status', '')
    return response


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, 'it never came true'
        time.sleep(0.02)


class Job(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        stack = cls.enterClassContext(contextlib.ExitStack())
        cores = os.sched_getaffinity(0)
        cls.django = stack.enter_context(Django('Django', cores=cores))
        redis = stack.enter_context(Server('Redis', cores=cores))
        cls.first, cls.second = (
            stack.enter_context(Server('corral', cls.django, redis=redis, cores=cores, conf=CONF + '[redis]\ntimeout = 5s'))
            for _ in range(2))
        eventually(lambda: cls.first.metric('redis_up') and cls.second.metric('redis_up'))
        pairs = [ask(cls.first, None, '/token/', 'POST', {'username': name, 'password': name}).json
                 for name in ['ann', 'bob', 'eve']]
        cls.ann, cls.bob, cls.eve = (pair['access'] for pair in pairs)
        cls.refresh_token = pairs[0]['refresh']

    def setUp(self):
        for server in self.first, self.second:
            server.purge(all=True)
        eventually(lambda: not self.first.metric('purges_pending') and not self.second.metric('purges_pending'))

    def cached(self, token, target):
        """The answer, once both instances give it from memory."""
        for server in self.first, self.second:
            eventually(lambda: ask(server, token, target).is_hit)
        return ask(self.first, token, target).json

    def token_like_anns(self, key=SECRET, algorithm='HS256', **changes):
        return jwt.encode({**jwt.decode(self.ann, SECRET, ['HS256']), **changes}, key, algorithm)

    def test_the_conf_takes_twenty_lines_at_most(self):
        self.assertLessEqual(len([line for line in CONF.splitlines() if line]), 20)

    def test_everyone_shares_the_catalogue(self):
        for target in '/products/', '/products/?page=2', '/products/3/':
            self.cached(self.ann, target)
            answer = ask(self.second, self.eve, target)
            self.assertTrue(answer.is_hit)
            direct = ask(self.django, self.eve, target).json
            self.assertEqual(answer.json.get('results', answer.json), direct.get('results', direct))

    def test_django_still_refuses_bad_tokens(self):
        self.cached(self.ann, '/products/3/')
        for token in [None, 'junk', self.ann[:-4], self.refresh_token, self.token_like_anns(exp=1),
                      self.token_like_anns('another ' + SECRET), self.token_like_anns(None, 'none'),
                      self.token_like_anns(algorithm='HS512')]:
            self.assertEqual(ask(self.first, token, '/products/3/').status, 401, token)
        self.assertEqual(ask(self.first, None, '/products/3/', Authorization=f'bearer {self.ann}').status, 401)
        self.assertTrue(ask(self.first, self.bob, '/products/3/').is_hit)

    def test_a_token_stops_working_when_it_expires(self):
        self.cached(self.ann, '/products/3/')
        expiry = int(time.time()) + 3
        token = self.token_like_anns(exp=expiry)
        self.assertTrue(ask(self.first, token, '/products/3/').is_hit)
        time.sleep(expiry - time.time())
        self.assertEqual(ask(self.first, token, '/products/3/').status, 401)

    def test_prices_are_shared_within_a_tenant(self):
        self.assertEqual(self.cached(self.ann, '/products/4/price/')['tenant'], 'north')
        self.assertTrue(ask(self.first, self.bob, '/products/4/price/').is_hit)
        self.assertEqual(ask(self.first, self.eve, '/products/4/price/').json['tenant'], 'south')

    def test_orders_are_each_users_own_and_follow_writes(self):
        before = self.cached(self.ann, '/orders/')['count']
        self.assertEqual(ask(self.first, self.ann, '/orders/', 'POST', {'product': 5}).status, 201)
        self.assertEqual(ask(self.first, self.ann, '/orders/').json['count'], before + 1)
        self.assertEqual(ask(self.first, self.bob, '/orders/').json['count'], 0)

    def test_stock_has_a_lifetime_of_its_own(self):
        self.cached(self.ann, '/products/6/')
        before = self.cached(self.ann, '/products/6/stock/')['stock']
        ask(self.django, self.eve, '/orders/', 'POST', {'product': 6})
        eventually(lambda: ask(self.first, self.bob, '/products/6/stock/').json['stock'] == before - 1)
        self.assertTrue(ask(self.first, self.bob, '/products/6/').is_hit)

    def test_a_put_refreshes_the_list_pages_on_every_instance(self):
        names = lambda server: [product['name'] for product in ask(server, self.bob, '/products/?page=2').json['results']]
        self.cached(self.bob, '/products/?page=2')
        self.assertEqual(ask(self.first, self.ann, '/products/12/', 'PUT', {'name': 'Renamed'}).status, 200)
        self.assertIn('Renamed', names(self.first))
        eventually(lambda: 'Renamed' in names(self.second))


unittest.main()
