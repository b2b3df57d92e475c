"""pack, beside unnest and array_agg of the same array."""

from functools import partial

from bench.measure import Report, race, returning
from harness import Database

SIZES = 1000, 10_000, 100_000
GROUPS = 100

# Topics of 20 partitions with sizes over three powers of ten, in shuffled order.
UNITS = """
    INSERT INTO inputs
    SELECT %s, array_agg(unit ORDER BY random())
    FROM generate_series(0, %s - 1) AS i,
         LATERAL (SELECT ceil(10 ^ (3 + 3 * random()) + 0 * i)::bigint) AS drawn(size),
         jsonb_populate_record(NULL::work_unit, jsonb_build_object(
             'job', 'shop', 'topic', 'topic_' || i / 20, 'partition', i %% 20, 'low_watermark', 0,
             'high_watermark', size, 'size', size, 'reason', 'resume', 'previous_offset', 0,
             'start_offset', 0, 'earliest_offset', 0, 'latest_offset', size, 'epoch', 1)) AS unit"""
PACK = "SELECT sum(cardinality(g.units)) FROM inputs i, pack(i.units, %s, %s) g WHERE i.size = %s"
FLOOR = "SELECT cardinality(array_agg(u)) FROM inputs i, unnest(i.units) u WHERE i.size = %s"


def run(report: Report, db: Database) -> None:
    report.begin(f"Packing into {GROUPS} groups")
    db.run("CREATE TABLE inputs (size integer, units work_unit[])")
    db.run("ALTER TABLE inputs ALTER units SET STORAGE external")
    db.run("SELECT setseed(0)")
    for size in SIZES:
        db.run(UNITS, size, size)

    for packer in "balanced", "by_topic":
        contenders = {
            str(size): returning(size, partial(db.value, PACK, GROUPS, packer, size))
            for size in SIZES
        }
        contenders["floor"] = returning(SIZES[-1], partial(db.value, FLOOR, SIZES[-1]))
        times = race(contenders, report.runs * 3)
        for size in SIZES[1:]:
            work = f"`{packer}`, {size:,} units"
            beside = f"The same of {size // 10:,}"
            report.compare(work, times[str(size)], beside, times[str(size // 10)], 15)
        report.compare("", times[str(SIZES[-1])], "`unnest` and `array_agg`", times["floor"], 5)
