"""Usage: traps.py PORT   An API on which a careless cache gives wrong answers. It sends no caching headers."""
import http.server
import json
import os
import sys
import time

import jwt

ADMINS, BETA_TESTER = range(5), 17


def answer(path, user):
    if path == '/admin/report':
        return (200, {'revenue': 1000}) if user in ADMINS else (403, {})
    if path == '/home':
        return 200, {'layout': 'beta' if user == BETA_TESTER else 'classic'}
    if path == '/news':
        return 200, {'news': [], 'made_at': time.time()}
    return 200, {'path': path}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        token = self.headers['Authorization'].split()[1]
        status, content = answer(self.path, jwt.decode(token, os.environ['SHOP_SECRET_KEY'], ['HS256'])['user_id'] - 100)
        body = json.dumps(content).encode()
        self.send_response_only(status)
        self.send_header('Content-Length', len(body))
        self.end_headers()
        self.wfile.write(body)


http.server.ThreadingHTTPServer(('127.0.0.1', int(sys.argv[1])), Handler).serve_forever()
