-- name: read
SELECT * FROM memql.read($1);

-- name: write
SELECT * FROM memql.write($1, $2, $3, $4, $5, $6, $7, $8);
