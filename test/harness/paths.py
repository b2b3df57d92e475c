"""Where the checkout, its build products and the downloaded tools are."""

import os
from pathlib import Path

from harness.process import run

CHECKOUT = Path(__file__).resolve().parents[2]
SCRIPTS = CHECKOUT / "test/scripts"
BUILD = Path(os.environ.get("KAFKA_SOURCE_BUILD") or CHECKOUT / "build").resolve()
CACHE = Path(run(SCRIPTS / "cache-dir"))
