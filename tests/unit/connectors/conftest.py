import pytest

from memql.connectors.registry import connector_type
from memql.resources.connector import ConnectorSpec
from tests.unit.connectors.support import SECRET, Server, concepts_of, http_spec


@pytest.fixture
async def serve(stacks):
    """`await serve(handler)` gives a loopback server that sends every request to `handler`."""
    return lambda handler: stacks().enter_async_context(Server(handler))


@pytest.fixture
def bind(stacks):
    def bind(spec, source, secret=SECRET):
        spec, concepts = ConnectorSpec.model_validate(spec), concepts_of(source)
        kind = connector_type(spec.type)
        assert not kind.problems(spec, concepts)
        connector = kind.bind("api", spec, secret, concepts)
        stacks().push_async_callback(connector.close)
        return connector

    return bind


@pytest.fixture
def connect(serve, bind):
    """Gives an `http` connector with one domain, and the server that it talks to."""

    async def connect(handler, source, domain, secret=SECRET, **settings):
        server = await serve(handler)
        return bind(http_spec(server.url, domain, **settings), source, secret), server

    return connect
