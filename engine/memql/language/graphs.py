"""Orders a dependency graph and finds its cycles, without recursion."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def components(graph: Mapping[N, Iterable[N]]) -> Iterator[list[N]]:
    """The strongly connected components, each after all those that it reaches (Tarjan)."""
    order: dict[N, int] = {}
    lowest: dict[N, int] = {}
    open_nodes: list[N] = []
    for root in graph:
        path = [] if root in order else [(root, iter(graph[root]), len(open_nodes))]
        while path:
            node, successors, height = path[-1]
            if node not in order:
                order[node] = lowest[node] = len(order)
                open_nodes.append(node)
            for successor in successors:
                if successor not in order:
                    path.append((successor, iter(graph.get(successor, ())), len(open_nodes)))
                    break
                lowest[node] = min(lowest[node], lowest.get(successor, len(order)))
            else:
                path.pop()
                if lowest[node] < order[node]:
                    parent = path[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[node])
                    continue
                component, open_nodes[height:] = open_nodes[height:], []
                for member in component:
                    del lowest[member]
                yield component


def is_cycle(graph: Mapping[N, Iterable[N]], component: list[N]) -> bool:
    return len(component) > 1 or component[0] in graph.get(component[0], ())


def cycles(graph: Mapping[N, Iterable[N]]) -> list[list[N]]:
    return [component for component in components(graph) if is_cycle(graph, component)]
