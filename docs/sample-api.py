#!/usr/bin/env python3
"""A small, slow shop on 127.0.0.1:9000, for tutorial.md. It knows nothing of caches.

    GET /products          the list of products
    GET /products/ID       one product
    PUT /products/ID       renames it; the body is {"name": "..."}
    POST /login/USER       a token for ann, amy or bob; there are no passwords
    GET /me                the token's user
    GET /prices/ID         a product's price for the token's company
    GET /reads             how many slow reads it has answered since this was last asked
"""
import base64
import hashlib
import hmac
import json
import os
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = os.environ.get('SHOP_SECRET') or sys.exit('Set SHOP_SECRET, which signs the tokens.')
READ_SECONDS = 0.5
COMPANIES = {'ann': 'acme', 'amy': 'acme', 'bob': 'bolt'}
PRICES = {'acme': 90, 'bolt': 100}

products = {number: {'id': number, 'name': f'Lamp {number}'} for number in range(1, 21)}
reads = 0
reads_lock = threading.Lock()


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip('=')


def signature_of(text):
    return encode(hmac.digest(SECRET.encode(), text.encode(), hashlib.sha256))


def token_for(user):
    claims = {'sub': user, 'company': COMPANIES[user], 'exp': int(time.time()) + 86400}
    text = '.'.join(encode(json.dumps(part).encode()) for part in [{'alg': 'HS256', 'typ': 'JWT'}, claims])
    return f'{text}.{signature_of(text)}'


def claims_of(authorization):
    text, _, signature = authorization.removeprefix('Bearer ').rpartition('.')
    if not hmac.compare_digest(signature.encode(), signature_of(text).encode()):
        return None
    claims = json.loads(base64.urlsafe_b64decode(text.partition('.')[2] + '=='))
    return claims if claims['exp'] > time.time() else None


class Shop(BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'

    def answer(self, status, value):
        is_text = isinstance(value, str)
        body = ((value if is_text else json.dumps(value)) + '\n').encode()
        self.send_response(status)
        self.send_header('Content-Type', 'text/plain' if is_text else 'application/json')
        self.send_header('Content-Length', str(len(body)))
        self.end_headers()
        if self.command != 'HEAD':
            self.wfile.write(body)

    def answer_slowly(self, value):
        global reads
        with reads_lock:
            reads += 1
        time.sleep(READ_SECONDS)
        self.answer(200, value)

    def product_under(self, folder):
        match = re.fullmatch(rf'/{folder}/(\d{{1,9}})(\?.*)?', self.path)
        return match and products.get(int(match[1]))

    def read_body(self):
        return self.rfile.read(int(self.headers.get('Content-Length', 0)))

    def do_GET(self):
        global reads
        path = self.path.partition('?')[0]
        claims = claims_of(self.headers.get('Authorization', ''))
        if path == '/reads':
            with reads_lock:
                count, reads = reads, 0
            self.answer(200, {'reads': count})
        elif path == '/products':
            self.answer_slowly([product['name'] for product in products.values()])
        elif product := self.product_under('products'):
            self.answer_slowly(dict(product))
        elif path != '/me' and not self.product_under('prices'):
            self.answer(404, {'error': 'not found'})
        elif not claims:
            self.answer(401, {'error': 'log in first'})
        elif path == '/me':
            self.answer_slowly({'user': claims['sub']})
        else:
            self.answer_slowly({'company': claims['company'], 'price': PRICES[claims['company']]})

    do_HEAD = do_GET

    def do_POST(self):
        self.read_body()
        user = self.path.removeprefix('/login/')
        self.answer(*((200, token_for(user)) if user in COMPANIES else (404, {'error': 'no such user'})))

    def do_PUT(self):
        body, product = self.read_body(), self.product_under('products')
        if not product:
            return self.answer(404, {'error': 'not found'})
        try:
            product['name'] = str(json.loads(body)['name'])
        except (ValueError, KeyError, TypeError):
            return self.answer(400, {'error': 'send {"name": "..."}'})
        self.answer(200, product)


ThreadingHTTPServer.request_queue_size = 256
ThreadingHTTPServer(('127.0.0.1', 9000), Shop).serve_forever()
