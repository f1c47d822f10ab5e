"""gcp-storage-emulator, with the part of Google's XML API that obstore and deltalake use.

The emulator serves the JSON API, and of the XML one only plain GET and PUT. Listing, HEAD, DELETE, entity tags and
the condition x-goog-if-generation-match are added here, over its own storage.
"""

import datetime as dt
import re
import sys
from email.utils import format_datetime
from functools import partial
from hashlib import md5
from http.server import HTTPServer
from urllib.parse import parse_qs, unquote, urlparse
from xml.sax.saxutils import escape

from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.server import RequestHandler
from gcp_storage_emulator.storage import Storage


class Handler(RequestHandler):
    def do_GET(self):
        bucket, key, query = self.target()
        if not self.storage.get_bucket(bucket):
            return self.reply(404, b"<Error><Code>NoSuchBucket</Code></Error>")
        if not key:
            return self.reply(200, self.listing(bucket, query).encode())
        try:
            content, stored = self.storage.get_file(bucket, key, False), self.storage.get_file_obj(bucket, key)
        except NotFound:
            return self.reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        headers = {"ETag": tag(content), "Last-Modified": format_datetime(updated(stored), usegmt=True)}
        if not (ends := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return self.reply(200, content, headers)
        first = int(ends[1]) if ends[1] else max(len(content) - int(ends[2]), 0)
        last = min(int(ends[2]), len(content) - 1) if ends[1] and ends[2] else len(content) - 1
        span = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
        return self.reply(206, content[first : last + 1], headers | span)

    do_HEAD = do_GET

    def do_PUT(self):
        bucket, key, _ = self.target()
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("x-goog-if-generation-match") == "0" and key in self.storage.objects.get(bucket, {}):
            return self.reply(412, b"<Error><Code>PreconditionFailed</Code></Error>")
        self.storage.create_file(bucket, key, content, {"name": key, "updated": dt.datetime.now(dt.UTC).isoformat()})
        return self.reply(200, b"", {"ETag": tag(content), "x-goog-generation": "1"})

    def do_DELETE(self):
        try:
            self.storage.delete_file(*self.target()[:2])
        except NotFound:
            return self.reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        return self.reply(204, b"")

    def target(self):
        url = urlparse(self.path)
        bucket, _, key = unquote(url.path).lstrip("/").partition("/")
        return bucket, key, {name: values[0] for name, values in parse_qs(url.query).items()}

    def listing(self, bucket, query):
        items = []
        for key, stored in sorted(self.storage.objects.get(bucket, {}).items()):
            if key.startswith(query.get("prefix", "")) and key > query.get("start-after", ""):
                content = self.storage.get_file(bucket, key)
                items.append(
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(content)}</Size><ETag>{tag(content)}</ETag>"
                    f"<LastModified>{updated(stored).isoformat()}</LastModified></Contents>"
                )
        return f"<ListBucketResult>{''.join(items)}</ListBucketResult>"

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)


def tag(content):
    return f'"{md5(content).hexdigest()}"'


def updated(stored):
    return dt.datetime.fromisoformat(stored["updated"])


if __name__ == "__main__":
    HTTPServer.request_queue_size = 128
    HTTPServer(("127.0.0.1", int(sys.argv[1])), partial(Handler, Storage(use_memory_fs=True))).serve_forever()
