"""A topic as a foreign table, beside file_fdw over the same rows."""

from functools import partial

from bench.dataset import COLUMNS, FIELDS
from bench.loads import Loads
from bench.measure import race, returning

LAST = 10


def scan(bench: Loads) -> None:
    """Each query counts every column, so that all are converted and little else is done."""
    db, count = bench.db, bench.data.count
    db.run("CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw")
    create = "CREATE FOREIGN TABLE {} ({}) SERVER {} OPTIONS ({})".format
    db.run(create("from_file", COLUMNS, "files", "filename %s"), str(bench.data.typed_file))
    placed = f"{COLUMNS}, kafka_partition integer, kafka_offset bigint"
    db.run(create("from_topic", placed, "kafka", "topic %s"), bench.topic)
    db.run(create("skipping", COLUMNS, "kafka", "topic %s, on_bad_message 'skip'"), bench.topic)

    counts = f"SELECT {' + '.join(f'count({field})' for field in FIELDS)} FROM"
    end = bench.kafka.offsets(bench.topic)[0][1]
    last = f"{counts} from_topic WHERE kafka_partition = 0 AND kafka_offset >= {end - LAST}"
    contenders = {
        table: returning(count * len(FIELDS), partial(db.value, f"{counts} {table}"))
        for table in ("from_file", "from_topic", "skipping")
    }
    contenders["last"] = returning(LAST * len(FIELDS), partial(db.value, last))
    peek = partial(db.value, "SELECT count(value) FROM peek('kafka', %s)", bench.topic)
    times = race(contenders | {"peek": returning(LAST, peek)}, bench.report.runs)

    compare, whole = bench.report.compare, times["from_topic"]
    compare("A foreign table, all columns", whole, "`file_fdw`", times["from_file"], 1.5)
    compare("The same with `skip`", times["skipping"], "`file_fdw`", times["from_file"])
    compare(f"The last {LAST} of a partition, by offset", times["last"], "All", whole, 0.05)
    compare(f"The last {LAST} of the topic, by `peek`", times["peek"], "All", whole, 0.05)
