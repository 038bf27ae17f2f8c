-- The role that servers connect as. `foureyes migrate --grant foureyes_server` gives it its rights.
-- Needs psql 15 or later.
\getenv password SERVER_PASSWORD
CREATE ROLE foureyes_server LOGIN PASSWORD :'password';
