"""Serves one tiny package, `rates`, to npm, pip and cargo: registry.py FOLDER. Prints its port."""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOP = Path(sys.argv[1])


def publish(name, content):
    (TOP / name).parent.mkdir(parents=True, exist_ok=True)
    (TOP / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return content


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(text), 1_700_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def publish_for_npm(url):
    about = {"name": "rates", "version": "1.0.0"}
    files = {"package/package.json": json.dumps(about), "package/index.js": "exports.rate = 20;"}
    digest = base64.b64encode(hashlib.sha512(publish("rates.tgz", tarball(files))).digest()).decode()
    version = about | {"dist": {"tarball": f"{url}/rates.tgz", "integrity": f"sha512-{digest}"}}
    publish("npm/rates", {"name": "rates", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})


def publish_for_pip():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr("rates.py", "RATE = 20")
        wheel.writestr("rates-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: rates\nVersion: 1.0\n")
        wheel.writestr("rates-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("rates-1.0.dist-info/RECORD", "")
    publish("simple/rates/rates-1.0-py3-none-any.whl", packed.getvalue())


def publish_for_cargo(url):
    manifest = '[package]\nname = "rates"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {"rates-1.0.0/Cargo.toml": manifest, "rates-1.0.0/src/lib.rs": "pub const RATE: u8 = 20;"}
    checksum = hashlib.sha256(publish("crates/rates/1.0.0/download", tarball(files))).hexdigest()
    publish("index/config.json", {"dl": f"{url}/crates"})
    publish("index/ra/te/rates", {"name": "rates", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}})


server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=TOP))
publish_for_npm(f"http://127.0.0.1:{server.server_port}")
publish_for_pip()
publish_for_cargo(f"http://127.0.0.1:{server.server_port}")
print(server.server_port, flush=True)
server.serve_forever()
