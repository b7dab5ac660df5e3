# A service as most are published: it starts by itself, and expects to be root.
FROM localhost/memql:dev
USER root
CMD ["sh", "-c", "exec python -m http.server $PORT"]
