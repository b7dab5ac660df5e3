"""The custom resources as pydantic models, from which crds/ is generated."""
