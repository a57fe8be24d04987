"""Usage: graphql_origin.py PORT   Answers with GraphQL's JSON, whatever the query."""
import http.server
import json
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    """A target is /KIND/SIZE/anything, as at the floor. Kind e ends with an error."""
    protocol_version, disable_nagle_algorithm = 'HTTP/1.1', True
    served, bodies = 0, {}

    def body_for(self, kind, size):
        if (kind, size) not in self.bodies:
            items = [{'__typename': 'Product', 'id': 10000 + i, 'name': 'Red shoes'} for i in range(size // 64)]
            errors = {'errors': [{'message': 'no stock'}]} if kind == 'e' else {}
            self.bodies[kind, size] = json.dumps({'data': {'products': items}, **errors}).ljust(size).encode()
        return self.bodies[kind, size]

    def do_GET(self):
        self.rfile.read(int(self.headers.get('Content-Length', 0)))
        Handler.served += self.path != '/count'
        parts = self.path.split('/')
        body = str(self.served).encode() if self.path == '/count' else self.body_for(parts[1], int(parts[2]))
        self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nCache-Control: public, max-age=3600\r\n'
                         b'Content-Length: %d\r\n\r\n%s' % (len(body), body))

    do_POST = do_GET

    def log_message(self, *_):
        pass


http.server.ThreadingHTTPServer.request_queue_size = 128
http.server.ThreadingHTTPServer(('127.0.0.1', int(sys.argv[1])), Handler).serve_forever()
