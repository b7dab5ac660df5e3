-- Whether the key or token with which some work began still stands behind it.

-- An issuer does not tell us when it disables a user. All that we learn is that their tokens stop.
CREATE TABLE memql.sign_ins (
    identity  text PRIMARY KEY,
    until     timestamptz NOT NULL
);

CREATE FUNCTION memql.has_lapsed(of_identity text) RETURNS boolean STABLE LANGUAGE sql
    RETURN EXISTS (SELECT FROM memql.api_keys WHERE id = of_identity AND revoked_at IS NOT NULL)
        OR EXISTS (SELECT FROM memql.sign_ins WHERE identity = of_identity AND until <= now());
