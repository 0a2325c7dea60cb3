"""The service that agent.py calls. It accepts every POST, and logs it."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", 8099), Handler)
print("listening on 127.0.0.1:8099", flush=True)
server.serve_forever()
