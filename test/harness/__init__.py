"""Throw-away PostgreSQL and Kafka servers for the tests, the benchmarks and the demo."""

from harness.build import Build, Installation
from harness.cluster import Cluster, Message, unique_name
from harness.database import Database
from harness.kafka import Kafka
from harness.mock import Mock
from harness.postgres import Postgres
from harness.process import wait_until
from harness.secure import SecureKafka

__all__ = [
    "Build",
    "Cluster",
    "Database",
    "Installation",
    "Kafka",
    "Message",
    "Mock",
    "Postgres",
    "SecureKafka",
    "unique_name",
    "wait_until",
]
