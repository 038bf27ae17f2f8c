-- The role that servers connect as. `foureyes migrate --grant foureyes_server` gives it its rights.
\getenv password SERVER_PASSWORD
CREATE ROLE foureyes_server LOGIN PASSWORD :'password';
