-- The topic "payments" is in Avro. The server has a schema registry, so it needs no option.
SELECT kafka_source.decode_value('kafka', m)
FROM kafka_source.read_range('kafka', 'payments', 0, 0, 1) m;

CREATE TABLE payments (id bigint, amount numeric, paid_at timestamptz, note text);
SELECT kafka_source.create_job('pay', 'kafka', ARRAY['payments'], target => 'payments');
CALL kafka_source.run('pay');
SELECT * FROM payments;
