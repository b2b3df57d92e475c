-- Everything in the extension has a comment, so that \df+ and \dt+ are a manual.
SELECT pg_describe_object(classid, objid, objsubid) AS without_comment
FROM pg_depend
WHERE deptype = 'e'
  AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'kafka_source')
  AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid))
  -- Leave out what PostgreSQL makes by itself: sequences, array types and the tables' row types.
  AND objid NOT IN (SELECT oid FROM pg_class WHERE relkind = 'S'
                    UNION SELECT reltype FROM pg_class WHERE relkind <> 'c'
                    UNION SELECT typarray FROM pg_type)
ORDER BY 1;
