"""Mock HTTP servers on loopback: a publisher, PMC, a proxy, S3 and a webhook receiver."""

import hashlib
import json
import re
import select
import socket
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from standardwebhooks import Webhook

from tests.support.files import build_fig_xml, build_jats, encode_blank_image
from tests.support.servers import HOST, build_s3_variables


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        self.server.mock.requests.append((time.monotonic(), self.path, self.headers))
        with suppress(OSError):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = self.server.mock.handle_request(self)
            if callable(reply):
                self.close_connection = True
                reply(self)
            else:
                self.send_reply(*(reply if isinstance(reply, tuple) else (200, {}, reply)))

    do_GET = do_HEAD = do_PUT = do_POST = do_CONNECT = handle_request

    def send_reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Ignore the connection resets of killed clients."""


class Publisher:
    """Each path gives its replies in order, and then repeats the last.

    A reply is a body, or (status, headers, body), or a function that writes to the request's handler.
    """

    def __init__(self, tls=None):
        self.replies = {}
        self.requests = []  # (time, target, headers)
        self._server = _Server((HOST, 0), _Handler)
        self._server.mock = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host = f"{HOST}:{self.port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def serve(self, path, *replies):
        """Set the replies of `path`, and return its URL."""
        self.replies[path] = list(replies)
        return self.url + path

    def handle_request(self, handler):
        parts = urlsplit(handler.path)
        return self.get_reply(unquote(parts.path), dict(parse_qsl(parts.query)))

    def get_reply(self, path, query):
        replies = self.replies.get(path, [(404, {})])
        return replies.pop(0) if len(replies) > 1 else replies[0]

    def list_request_times(self, prefix):
        return [request_time for request_time, path, _ in self.requests if path.startswith(prefix)]


class Proxy(Publisher):
    """An HTTP proxy that leads only to the mock `upstream`, whatever host a request names."""

    def __init__(self, upstream):
        super().__init__()
        self.upstream = upstream
        self.connect_status = 200

    def handle_request(self, handler):
        if handler.command != "CONNECT":
            return self.upstream.handle_request(handler)
        return self._relay_bytes if self.connect_status == 200 else (self.connect_status, {})

    def _relay_bytes(self, handler):
        with socket.create_connection((HOST, self.upstream.port)) as upstream_socket:
            handler.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            peers = {handler.connection: upstream_socket, upstream_socket: handler.connection}
            while data := (source := select.select(peers, [], [])[0][0]).recv(2**16):
                peers[source].sendall(data)


class S3Mock(Publisher):
    """S3 for a user without `s3:ListBucket`. If `error` is a (status, code) pair, every request gets it."""

    def __init__(self):
        super().__init__()
        self.error = None
        self.variables = build_s3_variables(self.url)

    def handle_request(self, handler):
        headers = {"ETag": '"etag"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if handler.command == "PUT" and not self.error:
            self.replies[handler.path] = handler.body
            return 200, headers
        if handler.path in self.replies and not self.error:
            return 200, headers, self.replies[handler.path]
        status, code = self.error or (403, "AccessDenied")
        return status, {}, f"<Error><Code>{code}</Code></Error>".encode()


class WebhookReceiver(Publisher):
    """Verifies signatures with the reference library. `choose_status()` gives each response's status."""

    def __init__(self, secret, choose_status=lambda: 204):
        super().__init__()
        self.choose_status = choose_status
        self.payloads = {}  # of the accepted deliveries, by `webhook-id`, in order of arrival
        self._webhook = Webhook(secret)

    def handle_request(self, handler):
        payload = self._webhook.verify(handler.body, dict(handler.headers))
        if (status := self.choose_status()) < 300:
            self.payloads.setdefault(handler.headers["webhook-id"], payload)
        return status, {}


class Pmc(Publisher):
    """The bucket answers in the form of its recorded replies, and ESearch as NCBI documents it."""

    def __init__(self):
        super().__init__()
        self.release_days = {}  # by article number
        self.max_ids, self.page_size = 9_999, 10_000

    @property
    def settings(self):
        return {"pmc_bucket_url": self.url, "pmc_search_url": f"{self.url}/esearch.fcgi"}

    def publish(self, number, version=1, figures=("f1",), media=None, day=None, **description):
        """Add a version, or change it in place. `media` is its files by name; by default a WebP for each figure."""
        name = f"PMC{number}.{version}"
        if media is None:
            media = {
                f"{figure_id}.webp": encode_blank_image(size=(40 + version, 30), format="WEBP") for figure_id in figures
            }
        body = "".join(build_fig_xml(f"{figure_id}.webp", figure_id) for figure_id in figures)
        xml = build_jats(body, f'<article-id pub-id-type="doi">10.1/{number}</article-id>')
        urls = []
        for file, data in {f"{name}.xml": xml, **media}.items():
            self.serve(f"/{name}/{file}", data)
            urls.append(f"s3://pmc-oa-opendata/{name}/{file}?md5={hashlib.md5(data).hexdigest()}")
        fields = {"pmcid": f"PMC{number}", "version": version, "pmid": None, "doi": f"10.1/{number}", "title": "Cysts"}
        fields |= {"is_pmc_openaccess": True, "is_manuscript": False, "is_retracted": False, "license_code": "CC BY"}
        fields |= {"xml_url": urls[0]} | ({"media_urls": urls[1:]} if media else {})
        self.serve(f"/{name}/{name}.json", json.dumps(fields | description).encode())
        self.release_days.setdefault(number, day or datetime.now(UTC).date())

    def remove(self, name):
        self.replies = {path: reply for path, reply in self.replies.items() if not path.startswith(f"/{name}")}

    def get_reply(self, path, query):
        if path == "/" and path not in self.replies:
            return self._list_versions(query["prefix"])
        if path == "/esearch.fcgi" and path not in self.replies:
            return self._search_articles(query)
        return super().get_reply(path, query)

    def _list_versions(self, prefix):
        prefixes = sorted({path.split("/")[1] for path in list(self.replies) if path.startswith(f"/{prefix}")})
        listed = "".join(f"<CommonPrefixes><Prefix>{name}/</Prefix></CommonPrefixes>" for name in prefixes)
        return (
            '<?xml version="1.0" encoding="UTF-8"?>\n<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            f"<Prefix>{prefix}</Prefix><IsTruncated>false</IsTruncated>{listed}</ListBucketResult>"
        ).encode()

    def _search_articles(self, query):
        assert (query["db"], query["retmode"]) == ("pmc", "json")
        days = re.search(r"([\d/]+):([\d/]+)\[pmcrdat]", query["term"]).groups()
        first, last = (datetime.strptime(day, "%Y/%m/%d").date() for day in days)
        # An article contains the nth word that follows the filter if bit n of its number is set.
        partition = list(enumerate(re.findall(r" (AND|NOT) [a-z]+", query["term"].rpartition(")")[2])))
        uids = [
            str(uid)
            for uid, day in list(self.release_days.items())
            if first <= day <= last and all(uid >> bit & 1 == (operator == "AND") for bit, operator in partition)
        ]
        start, size = int(query["retstart"]), min(int(query["retmax"]), self.page_size)
        result = {"count": str(len(uids)), "retstart": str(start), "idlist": uids[: self.max_ids][start:][:size]}
        return json.dumps({"header": {"type": "esearch", "version": "0.3"}, "esearchresult": result}).encode()
