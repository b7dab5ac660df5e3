-- What the statements of an erasure share.

-- Whether the first run of a cause's chain was started by, read or wrote what the pattern matches.
CREATE FUNCTION memql.chain_began_with(link jsonb, pattern text) RETURNS boolean STABLE LANGUAGE sql
    RETURN EXISTS (
        SELECT FROM memql.runs WHERE id = (link ->> 'chain')::uuid AND event::text LIKE pattern
        UNION ALL
        SELECT FROM memql.steps WHERE run = (link ->> 'chain')::uuid AND result::text LIKE pattern);

-- What is left in place of an error. Null stays null.
CREATE FUNCTION memql.erased_text(message text) RETURNS text IMMUTABLE STRICT LANGUAGE sql
    RETURN '(erased)';

CREATE FUNCTION memql.erased_error(error jsonb) RETURNS jsonb IMMUTABLE STRICT LANGUAGE sql
    RETURN (error - 'details') || '{"message": "(erased)"}';
