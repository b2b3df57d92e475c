"""A damaged batch stops its partition, although librdkafka would go on with the next."""

import pytest


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("damaged", [0, 1, 2])
def test_a_damaged_batch_is_never_passed_over(db, kafka, compression, damaged):
    topic = kafka.create_topic()
    segment = kafka.brokers[1].data / f"{topic}-0" / f"{0:020}.log"
    ends = []
    for n in range(3):
        kafka.produce(topic, [{"id": n, "text": "x" * 500}], compression_type=compression)
        ends.append(segment.stat().st_size)
    with segment.open("r+b") as log:
        log.seek(ends[damaged] - 12)
        log.write(b"damage")

    db.run("CREATE TABLE events (id int)")
    db.run("SELECT create_job('shop', 'kafka', %s, target => 'events')", [topic])
    assert "failed CRC32C check" in db.error("SELECT consume('shop')").diag.message_detail
    assert "failed CRC32C check" in db.error("CALL run('shop')").diag.message_detail
    assert db.column("SELECT id FROM events") == list(range(damaged))
    assert db.rows("SELECT state, lag FROM status()") == [("failing", 3 - damaged)]
