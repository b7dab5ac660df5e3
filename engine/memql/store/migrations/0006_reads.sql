-- The language's view of a jsonb value, for lowered queries. SQL NULL is a missing value.
-- None is STRICT, so that the planner inlines them.

CREATE FUNCTION memql.string(v jsonb) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN jsonb_typeof(v) = 'string' THEN v #>> '{}' END;

CREATE FUNCTION memql.number(v jsonb) RETURNS numeric IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN jsonb_typeof(v) = 'number' THEN v::numeric END;

CREATE FUNCTION memql.list(v jsonb) RETURNS jsonb IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN jsonb_typeof(v) = 'array' THEN v ELSE '[]' END;

-- Where one value or a list of them may stand: the strings among them.
CREATE FUNCTION memql.strings(v jsonb) RETURNS SETOF text IMMUTABLE PARALLEL SAFE LANGUAGE sql
BEGIN ATOMIC
    SELECT item #>> '{}' FROM jsonb_array_elements('[]' || v) AS item
    WHERE jsonb_typeof(item) = 'string';
END;

-- Missing, nil and "" are one value to `==`.
CREATE FUNCTION memql.comparable(v jsonb) RETURNS jsonb IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN coalesce(nullif(v, '""'), 'null');

CREATE FUNCTION memql.count(v jsonb) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE jsonb_typeof(v)
        WHEN 'array' THEN jsonb_array_length(v) WHEN 'string' THEN length(v #>> '{}') ELSE 0 END;

-- Null where the text is blank. The characters are those that Python's str.strip removes.
CREATE FUNCTION memql.unless_blank(t text) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN ltrim(t,
        E' \t\n\u000b\f\r\u001c\u001d\u001e\u001f\u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004'
        '\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000') <> '' THEN t END;

-- `startsWith`, where the prefixes are stored. One that is not a string makes it false.
CREATE FUNCTION memql.starts_with_any(t text, prefixes jsonb) RETURNS boolean
    IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN (
        SELECT bool_and(jsonb_typeof(item) IN ('string', 'null'))
            AND bool_or(starts_with(t, memql.unless_blank(memql.string(item))))
        FROM jsonb_array_elements('[]' || prefixes) AS item);

-- RFC 3339 in UTC, with trailing zeros of the fraction dropped.
CREATE FUNCTION memql.instant(t timestamptz) RETURNS text STABLE PARALLEL SAFE LANGUAGE sql
    RETURN btrim(to_json(t AT TIME ZONE interval '0')::text, '"') || 'Z';

CREATE FUNCTION memql.without_prefix(id text, prefix text) RETURNS text
    IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN starts_with(id, prefix) THEN substr(id, length(prefix) + 1) ELSE id END;

-- An id that a caller gave, as it is stored. What is not an id stays as it is.
CREATE FUNCTION memql.with_prefix(v jsonb, prefix text) RETURNS jsonb
    STABLE PARALLEL SAFE LANGUAGE sql
    RETURN coalesce(
        to_jsonb(prefix || memql.without_prefix(memql.unless_blank(memql.string(v)), prefix)), v);

-- The user that an owner field names, by a short id or a canonical one.
CREATE FUNCTION memql.owner(id text) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN strpos(id, ':') = 0 THEN id
        ELSE regexp_replace(id, '^v[0-9]+:[a-z0-9_]+:[a-zA-Z0-9_]+:(?=.)', '') END;

CREATE FUNCTION memql.short_id_list(ids jsonb, prefix text) RETURNS jsonb
    IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN (
        SELECT jsonb_agg(
            coalesce(to_jsonb(memql.without_prefix(memql.string(id), prefix)), id) ORDER BY n)
        FROM jsonb_array_elements(ids) WITH ORDINALITY AS items(id, n));

-- A relationship field as clients see it, or null where that is how it is stored.
CREATE FUNCTION memql.short_ids(v jsonb, prefix text) RETURNS jsonb STABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE jsonb_typeof(v)
        WHEN 'string' THEN to_jsonb(memql.without_prefix(v #>> '{}', prefix))
        WHEN 'array' THEN memql.short_id_list(v, prefix) END;

-- Orders absent values, then numbers, then the rest, in a bounded size. A number with more than
-- 64 digits on either side of its point gets a key that no shorter number has.
CREATE FUNCTION memql.number_key(v jsonb) RETURNS numeric IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE coalesce(jsonb_typeof(v), 'null')
        WHEN 'number' THEN greatest(-1e64, least(1e64,
            CASE WHEN min_scale(v::numeric) <= 64 THEN v::numeric
            ELSE trunc(v::numeric, 64) + sign(v::numeric) * 5e-65 END))
        WHEN 'null' THEN '-Infinity' ELSE 'Infinity' END;

-- Seals cursors, so that every replica can open them and no client can.
CREATE TABLE memql.cursor_key (
    singleton  boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    key        bytea NOT NULL
);
INSERT INTO memql.cursor_key (key)
VALUES (sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())));
