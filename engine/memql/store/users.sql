-- name: sign_in
INSERT INTO memql.sign_ins VALUES ($1, now() + $2::interval)
ON CONFLICT (identity) DO UPDATE SET until = excluded.until;

-- name: standing
SELECT memql.has_lapsed($1), (SELECT payload ->> 'role' FROM memql."v1:identity:user" WHERE id = $2);
