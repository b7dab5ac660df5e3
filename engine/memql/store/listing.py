"""How many records a builtin lists."""

from memql.language.values import Payload


def limit_of(args: Payload, default: int = 50, most: int = 1000) -> int:
    return min(max(int(args.get("limit") or default), 1), most)
