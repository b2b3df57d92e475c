-- Record the plan as done, as a worker does once it has read the units; here nobody has.
-- This commits or rolls back with the rest of the transaction.
SELECT kafka_source.advance(array_agg(unit)) FROM kafka_source.work_units('shop') AS unit;
