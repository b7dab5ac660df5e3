-- Gives the engines a database of their own and no more, as a managed service would.
\set ON_ERROR_STOP on
\getenv password PASSWORD
-- CREATEROLE is for the analysts' reader. It gives no hold on a role that memql did not create.
SELECT 'CREATE ROLE memql LOGIN CREATEROLE' WHERE to_regrole('memql') IS NULL \gexec

-- The fences are advisory locks, so an analyst who took one could hold up every write.
-- This goes in the template, so that a database made for a restore has it too.
\connect template1
SELECT format('GRANT EXECUTE ON FUNCTION %s TO memql', oid::regprocedure),
    format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', oid::regprocedure)
FROM pg_proc WHERE proname ~ '^pg_(try_)?advisory_' \gexec

\connect postgres
SET log_min_error_statement = panic;  -- a failure must not log the password
SET log_statement = none;
SELECT 'CREATE DATABASE memql OWNER memql'
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'memql') \gexec
ALTER ROLE memql PASSWORD :'password';
