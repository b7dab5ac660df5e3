"""Reads a group of settings from the environment. A bad one stops start-up, named."""

from typing import TypeVar

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsError

from memql.errors import Invalid

T = TypeVar("T", bound=BaseSettings)


def read_settings(group: type[T]) -> T:
    prefix = group.model_config.get("env_prefix", "")
    try:
        return group()
    except SettingsError as error:
        # Only its text names the field. Its cause gives a position, and quotes nothing.
        field, message = str(error).split('"')[1], f"it must be JSON ({error.__cause__})"
        raise Invalid("setting_invalid", _describe(prefix, (field,), message)) from None
    except ValidationError as error:
        problems = [_describe(prefix, each["loc"], each["msg"]) for each in error.errors()]
        raise Invalid("setting_invalid", "; ".join(problems)) from None


def _describe(prefix: str, place: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    if not place:
        return message
    name, *inside = map(str, place)
    return f"{'.'.join([prefix + name.upper(), *inside])}: {message}"
