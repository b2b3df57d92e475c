"""An OpenID Connect token endpoint on loopback, for the client credentials grant."""

import base64
import json
import subprocess
import threading
import time
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.certificates import make_identity
from harness.process import run

AUDIENCE = "kafka"


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class TokenEndpoint:
    """Gives a signed token, whose subject is the client's id, to each client in `secrets`."""

    def __init__(self, folder: Path, secrets: Mapping[str, str]) -> None:
        self._key = make_identity(folder, "oidc").key
        modulus = run("openssl", "rsa", "-in", self._key, "-noout", "-modulus").split("=")[1]
        key = {"kty": "RSA", "kid": "1", "e": "AQAB", "n": _base64url(bytes.fromhex(modulus))}
        key_set = folder / "jwks.json"
        key_set.write_text(json.dumps({"keys": [key]}))
        self.key_set_url = key_set.as_uri()

        clients = {
            f"Basic {base64.b64encode(f'{client}:{secret}'.encode()).decode()}": client
            for client, secret in secrets.items()
        }
        token = self.token

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                client = clients.get(self.headers.get("Authorization", ""))
                answer = {"access_token": token(client)} if client else {"error": "invalid_client"}
                self.send_response(HTTPStatus.OK if client else HTTPStatus.UNAUTHORIZED)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_: object) -> None:
                """Keeps requests out of the test output."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/token"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def token(self, subject: str) -> str:
        now = int(time.time())
        header = {"alg": "RS256", "kid": "1"}
        claims = {"sub": subject, "aud": AUDIENCE, "iat": now, "exp": now + 3600}
        signed = ".".join(_base64url(json.dumps(part).encode()) for part in (header, claims))
        sign = ["openssl", "dgst", "-sha256", "-sign", str(self._key)]
        return f"{signed}.{_base64url(subprocess.check_output(sign, input=signed.encode()))}"

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()
