FROM localhost/memql:dev
USER root
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends pgbouncer >/dev/null
COPY . /pooler/
USER 10001
