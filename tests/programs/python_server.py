"""An asyncio HTTP server on loopback, with a second process that keeps 16 requests in progress."""

import asyncio
import email.parser
import html
import json
import os
import socket
from urllib.parse import parse_qs, urlsplit

REQUEST = b"GET /items?count=40&tag=a%3Cb HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"


def render(query):
    items = [{"id": index, "tag": html.escape(query["tag"][0])} for index in range(40)]
    return json.dumps(sorted(items, key=lambda item: -item["id"])).encode()


async def handle(reader, writer):
    while True:
        line, headers = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n", 1)
        email.parser.BytesParser().parsebytes(headers)
        body = render(parse_qs(urlsplit(line.split()[1].decode()).query))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        await writer.drain()


async def serve(listener):
    await (await asyncio.start_server(handle, sock=listener)).serve_forever()


def send_requests(address):
    """Ends when the server does."""
    connections = [socket.create_connection(address) for _ in range(16)]
    for connection in connections:
        connection.send(REQUEST)
    while all(each.recv(1 << 16) and each.send(REQUEST) for each in connections):
        pass


listener = socket.create_server(("127.0.0.1", 0))
if os.fork():
    os.wait()
    asyncio.run(serve(listener))
elif not os.fork():  # a descendant of the server would be recorded too
    send_requests(listener.getsockname())
