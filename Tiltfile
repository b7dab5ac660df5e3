# `tilt up` on a kind cluster: a saved source file is copied into the running pods, which restart.

# The released image, but run from /source, under a watcher.
LIVE = """
COPY --chown=memql engine /source/engine
COPY --chown=memql operator /source/operator
COPY --chown=memql dsl /source/dsl
ENV PYTHONPATH=/source/engine:/source/operator
ENTRYPOINT ["sh", "-c", "exec watchfiles --target-type command \\"$*\\" /source", "watch"]
"""

docker_build(
    'localhost/memql',
    '.',
    dockerfile_contents=str(read_file('Dockerfile')) + LIVE,
    match_in_env_vars=True,
    live_update=[sync(root, '/source/' + root) for root in ('engine', 'operator', 'dsl')],
)

k8s_yaml(helm('charts/memql', name='memql', set=['securityContext.readOnlyRootFilesystem=false']))

# The engines' pods are the operator's, so Tilt has to be told of them.
k8s_resource(
    'memql-operator',
    extra_pod_selectors={'app.kubernetes.io/instance': 'memql', 'app.kubernetes.io/component': 'engine'},
)
