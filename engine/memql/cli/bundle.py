"""`memql bundle`: a domain directory as a Bundle."""

import re
from pathlib import Path
from typing import Annotated, Any, Final

import typer

from memql.cli.output import Json, print_json, tell
from memql.errors import Invalid, TooLarge
from memql.language.values import encode_json

ANNOTATION_BYTES: Final = 256 * 1024
"""A plain `kubectl apply` copies the whole resource into an annotation, which holds this much."""
OBJECT_BYTES: Final = 1024 * 1024


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A domain directory.")],
    name: Annotated[str | None, typer.Option(help="By default, after the directory.")] = None,
    view: Annotated[list[str] | None, typer.Option(help="A concept for spec.views.")] = None,
    as_json: Json = False,
) -> None:
    """Print the Bundle that holds a domain.

    Example: memql bundle examples/shop/shop | kubectl apply -f -
    """
    bundle = _bundle(directory, name)
    if view:
        bundle["spec"] = {"views": view, **bundle["spec"]}
    size = len(encode_json(bundle))
    if size > OBJECT_BYTES:
        message = f"{directory} is over 1 MiB; spread its files over ConfigMaps in spec.configMaps"
        raise TooLarge("bundle_too_large", message)
    if size > ANNOTATION_BYTES:
        tell("This Bundle is over 256 KiB: use `kubectl apply --server-side`.")
    if as_json:
        print_json(bundle)
    else:
        print(_as_yaml(bundle), end="")


def _bundle(directory: Path, name: str | None) -> dict[str, Any]:
    from memql.resources.base import API_VERSION, LONGEST_NAME
    from memql.resources.bundle import default_domain
    from memql.resources.manifests import is_domain, read_domain

    if not is_domain(directory):
        inner = next((path for path in sorted(directory.glob("*/")) if is_domain(path)), None)
        fix = f"did you mean {inner}?" if inner else "give a directory of .memql files"
        raise Invalid("path_invalid", f"{directory} is not a domain; {fix}")
    domain = default_domain(directory.resolve().name)
    name = name or re.sub("[^a-z0-9]+", "-", domain.lower())[:LONGEST_NAME].strip("-")
    named = {} if default_domain(name) == domain else {"domain": domain}
    return {
        "apiVersion": API_VERSION,
        "kind": "Bundle",
        "metadata": {"name": name},
        "spec": {**named, "files": read_domain(directory)},
    }


def _as_yaml(bundle: dict[str, Any]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_text(self, text: str) -> yaml.ScalarNode:
            # YAML takes these for line breaks anywhere but between double quotes.
            quoted = re.search("[\x85\u2028\u2029]", text)
            style = '"' if quoted else "|" if "\n" in text else None
            return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, Dumper.represent_text)
    return yaml.dump(bundle, Dumper=Dumper, sort_keys=False, allow_unicode=True)
