-- name: columns
SELECT a.attname AS name, format_type(a.atttypid, -1) AS type, t.typcategory::text AS category
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum

-- name: page
-- WITH TIES keeps rows that share a key on one page, where they are noticed.
SELECT {row} FROM {table} t
WHERE ({key}) IS NOT NULL AND {conditions}
ORDER BY {key} FETCH FIRST {size} ROWS WITH TIES

-- name: keyless
SELECT EXISTS (SELECT FROM {table} t WHERE NOT ({key}) IS NOT NULL)

-- name: check_keys
SELECT {asked} FROM jsonb_array_elements($1::text::jsonb) AS asked (parts)

-- name: get
SELECT {row}, asked.position
FROM jsonb_array_elements($1::text::jsonb) WITH ORDINALITY AS asked (parts, position)
JOIN {table} t ON ({key}) = ({asked})

-- name: upsert
-- A repeat changes nothing, so it leaves no dead row and fires no AFTER UPDATE trigger.
INSERT INTO {table} AS t ({columns}) OVERRIDING SYSTEM VALUE
SELECT {columns} FROM jsonb_to_recordset($1::text::jsonb) AS given ({declared})
ON CONFLICT ({key}) DO {on_conflict}

-- name: delete
DELETE FROM {table} t
USING jsonb_to_recordset($1::text::jsonb) AS given ({declared})
WHERE t.{key} = given.{key}
