"""The CPU time to check bundles of several sizes: `python -m benchmarks.check`."""

import itertools
import time
from typing import Final

from memql.core import core_domains
from memql.language.checker import check

SIZES: Final = (125_000, 250_000, 500_000, 1_000_000)

_SLICE: Final = {
    "concepts.memql": """
/// An order, as a customer placed it.
@rowAuthz(owner="ownerUserId", clusterOwner)
concept order§ {
  ownerUserId  string!
  title        string! @maxLength(200)
  state        enum("open", "paid", "shipped")!
  cents        int @minimum(0)
  tags         []string
  address { city string  postcode string }
}

concept line§ {
  orderId   string!
  quantity  int!
  @relationship(type="parent", field="orderId", target=order§, direction="outgoing")
}
""",
    "queries.memql": """
spec order§ isLarge§ = row => row.state != "open" && row.cents > 10000

@row
shape order§ card§ {
  row.id
  title
  address.city
}

@actor
query order§ orders§ {
  args {
    tag  string
  }
  filter   row => row.ownerUserId == actor.userId && (args.tag == nil || args.tag in row.tags)
  sort     "title", "asc"
  paginate 20
  shape    card§
}

query line§ largeLines§ {
  filter row => childOf(order => isLarge§(order))
  count
}
""",
    "mutations.memql": """
@addToSet("tags")
mutation order§ tag§ {
  args {
    orderId  string!
    tags     []string!
  }
  update {
    id: args.orderId
    tags: args.tags
  }
}
""",
    "automations.memql": """
logic total§ {
  args {
    lines  []object!
  }
  return args.lines.where(line => line.quantity > 0).sum(line => line.quantity * 2) ?? 0
}

@trigger(event="node.created", concept="v1:bench:line§")
@filter(row => row.quantity > 100)
automation flagBulk§ {
  args {
    orderId  string!
  }
  total := logic total§(lines: [{quantity: 1}])
  if total > 1 {
    mutation tag§(orderId: shortId(args.orderId), tags: ["bulk"]) retry(2)
  }
}
""",
}

_serials = itertools.count()


def bundle(size: int) -> dict[str, str]:
    """About `size` characters. No two are alike, so none is parsed from the cache."""
    slices = size // sum(len(text.replace("§", "0000")) for text in _SLICE.values())
    numbers = [f"{next(_serials):04}" for _ in range(slices)]
    return {name: "".join(text.replace("§", n) for n in numbers) for name, text in _SLICE.items()}


def seconds_to_check(size: int) -> float:
    files = bundle(size)
    started = time.process_time()
    checked = check({"bench": files}, core=core_domains(), connectors=())
    elapsed = time.process_time() - started
    if checked.refusals:
        raise RuntimeError(f"the generated bundle is refused: {checked.refusals[0]}")
    return elapsed


if __name__ == "__main__":
    seconds_to_check(0)
    for size in SIZES:
        print(f"{size // 1000:>5} KB  {seconds_to_check(size):.2f} s of CPU")
