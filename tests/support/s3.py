"""An S3-compatible server on loopback, with an empty bucket."""

import os
import secrets
import threading
from contextlib import contextmanager

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

from .receivers import HOST


@contextmanager
def s3_server(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    moto = create_backend_app("s3")

    def app(environ, start):
        if not server.busy:
            return moto(environ, start)
        server.busy -= 1
        start("503 Slow Down", [])
        return [b"<Error><Code>SlowDown</Code><Message>Please slow down</Message></Error>"]

    server = make_server(HOST, 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    server.busy, server.bucket = 0, f"b{secrets.token_hex(4)}"
    endpoint = f"http://{HOST}:{server.port}"
    server.settings = {
        "url": f"s3://{server.bucket}/daily/",
        "endpoint_url": endpoint,
        "region": "us-east-1",
        "access_key_id": "test",
        "secret_access_key": "test",
    }
    server.client = boto3.Session("test", "test", region_name="us-east-1").client(
        "s3", endpoint_url=endpoint
    )
    server.client.create_bucket(Bucket=server.bucket)
    yield server
    server.shutdown()
