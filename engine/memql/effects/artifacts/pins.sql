-- name: refer
-- Either way it locks the row, so a pin and a release of one reference take turns.
INSERT INTO memql.artifact_references AS known VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET released = known.released OR excluded.released
RETURNING released;

-- name: hold
SELECT FROM memql.artifacts WHERE id = ANY ($1) ORDER BY id FOR SHARE;

-- name: pinned
SELECT artifact FROM memql.artifact_pins WHERE reference = $1;

-- name: pin
INSERT INTO memql.artifact_pins SELECT $1, unnest($2::text[]) ON CONFLICT DO NOTHING;

-- name: unpin
DELETE FROM memql.artifact_pins WHERE reference = $1;
