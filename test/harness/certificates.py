"""A certificate authority that lives as long as a test run."""

from dataclasses import dataclass
from pathlib import Path

from harness.process import run


@dataclass(frozen=True)
class Identity:
    """Two PEM files."""

    certificate: Path
    key: Path


def make_identity(folder: Path, name: str, authority: Identity | None = None) -> Identity:
    """An identity for 127.0.0.1 with `name` as its CN; without `authority`, a new authority."""
    identity = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    if authority:
        command += ["-CA", str(authority.certificate), "-CAkey", str(authority.key)]
        command += [
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
    run(*command, "-out", identity.certificate, "-keyout", identity.key)
    # PostgreSQL may run as another user.
    identity.certificate.chmod(0o644)
    identity.key.chmod(0o644)
    return identity
