"""Serves the working folder on loopback until it has been idle for a minute, and prints the port."""

import os
from http.server import HTTPServer, SimpleHTTPRequestHandler


class Server(HTTPServer):
    timeout = 60

    def handle_timeout(self) -> None:
        raise SystemExit


server = Server(("127.0.0.1", 0), SimpleHTTPRequestHandler)
if os.fork():
    print(server.server_port)
else:
    # Ansible waits for everything that holds the task's output open.
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    while True:
        server.handle_request()
