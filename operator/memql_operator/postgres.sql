-- Gives the engines a database of their own and no more, as a managed service would.
\set ON_ERROR_STOP on
\getenv password PASSWORD
SET log_min_error_statement = panic;  -- a failure must not log the password
SET log_statement = none;
SELECT 'CREATE ROLE memql LOGIN' WHERE to_regrole('memql') IS NULL \gexec
SELECT 'CREATE DATABASE memql OWNER memql'
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'memql') \gexec
ALTER ROLE memql PASSWORD :'password';
