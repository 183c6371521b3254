"""An S3 server on 127.0.0.1, whose requests a test can watch, hold up or fail."""

import io
import logging
import os
import threading
import uuid

import pytest


class Bucket:
    def __init__(self, name):
        self.url = f"s3://{name}"
        self.on_request = lambda method, path: None
        """It runs before each request is served, and may give a status to answer with instead."""

    @property
    def files(self):
        import s3fs

        return s3fs.S3FileSystem(use_listings_cache=False)

    def read(self, name):
        return self.files.cat_file(f"{self.url}/{name}")

    def names(self):
        return [key.partition("/")[2] for key in self.files.find(self.url)]


@pytest.fixture(scope="session")
def s3_server():
    """Gives the buckets by name. The environment leads every client to it, and nowhere else."""
    pytest.importorskip("s3fs")
    moto = pytest.importorskip("moto.moto_server.werkzeug_app")
    from werkzeug.serving import make_server
    from werkzeug.wsgi import get_input_stream

    buckets, one_at_a_time = {}, threading.Lock()
    s3 = moto.create_backend_app("s3")

    def serve(request, respond):
        _, name, *path = request["PATH_INFO"].split("/", 2)
        bucket = buckets.get(name)
        request["wsgi.input"] = io.BytesIO(get_input_stream(request).read())  # before any wait
        if status := bucket and bucket.on_request(request["REQUEST_METHOD"], "".join(path)):
            respond(status, [("Content-Length", "0")])
            return []
        with one_at_a_time:  # moto's store is not made for threads
            return list(s3(request, respond))

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        yield buckets
    server.shutdown()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    monkeypatch.setattr("gequiv.store.urls.PAUSES", (0, 0, 0))
    name = uuid.uuid4().hex
    s3_server[name] = Bucket(name)
    s3_server[name].files.mkdir(name)
    return s3_server[name]
