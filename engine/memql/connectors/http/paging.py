"""Walks a listing. It ends only where the server says so, or at an empty page."""

import hashlib
import re
from datetime import datetime
from typing import Final
from urllib.parse import quote, unquote

import msgspec
from yarl import URL

from memql.connectors.client import Reply
from memql.connectors.http.api import Api
from memql.connectors.http.paths import fill
from memql.connectors.http.records import Mapper
from memql.connectors.http.selectors import selector
from memql.connectors.payloads import as_id
from memql.language.values import Value, format_instant, type_name
from memql.resources.http_domain import Listing, Since
from memql.sync.contract import ConnectorError, Page, Permanent

MAX_LAPS: Final = 3
"""A server may start again once because our cursor's record was deleted. Not time after time."""
LOST_PLACE: Final = (400, 404, 410)

_LINK: Final = re.compile(r"<([^>]*)>([^<]*)")
_REL_NEXT: Final = re.compile(r';\s*rel\s*=\s*("([^"]*\s)?next(\s[^"]*)?"|next\b)', re.IGNORECASE)


class Position(msgspec.Struct):
    """The cursor. `landmark` is the page whose number was last a power of two, which a loop of
    any length must meet again (Brent's algorithm)."""

    at: str | None = None
    pages: int = 0
    landmark: str = ""
    laps: int = 0


class Pager:
    def __init__(self, api: Api, listing: Listing, mapper: Mapper) -> None:
        self._api, self._listing, self._mapper = api, listing, mapper
        self._start = api.url(fill(listing.path, {}))
        self._counted = listing.page or listing.offset
        self._by_parameter = listing.cursor or listing.last_id or self._counted

    async def page(self, cursor: str | None, since: datetime | None) -> Page:
        position = msgspec.json.decode(cursor, type=Position) if cursor else Position()
        reply = await self._api.send("GET", self._url(position.at, since))
        lost = reply.status in LOST_PLACE and position.at and not self._counted
        if lost and position.laps < MAX_LAPS - 1:
            return Page([], _encoded(Position(laps=position.laps + 1)))

        body = self._api.document(reply)
        sources = selector(self._listing.records)(body)
        if not isinstance(sources, list):
            raise ConnectorError(
                f"list.records ({self._listing.records}) selected {type_name(sources)}, "
                f"not a list, when {self._api.outline(reply)}"
            )
        mapper = self._mapper
        ids = [mapper.id(source) for source in sources]
        records = [
            mapper.record(source, row_id)
            for source, row_id in zip(sources, ids, strict=True)
            if mapper.belongs(source)
        ]
        following = self._following(position.at, reply, body, sources)
        if following is None:
            return Page(records, None)
        self._advance(position, following, repr(ids or following))
        return Page(records, _encoded(position))

    def _url(self, at: str | None, since: datetime | None) -> URL:
        if at and not self._by_parameter:
            return self._api.within(self._start, at)
        url, listing = self._start, self._listing
        if since and listing.since:
            url = _with_parameter(url, listing.since.param, _written(since, listing.since))
        if self._counted and not at:
            at = str(self._first_count())
        if at and self._by_parameter:
            url = _with_parameter(url, self._by_parameter.param, at)
        return url

    def _first_count(self) -> int:
        return self._listing.page.first if self._listing.page else 0

    def _following(
        self, at: str | None, reply: Reply, body: Value, sources: list[Value]
    ) -> str | None:
        listing = self._listing
        more = selector(listing.more)(body) if listing.more else None
        if listing.more and not isinstance(more, bool):
            raise ConnectorError(
                f"list.more ({listing.more}) selected {type_name(more)}; it must be true or false"
            )
        if more is False:
            return None
        if listing.cursor:
            following = _token(selector(listing.cursor.next)(body), "list.cursor.next")
        elif not self._by_parameter:
            link = selector(listing.next_url)(body) if listing.next_url else _next_link(reply)
            link = _token(link, "list.nextUrl")
            following = link and str(self._api.within(reply.response.url, link))
        elif not sources:
            following = None
        elif listing.last_id:
            more = True
            value = selector(listing.last_id.value or self._mapper.domain.id)
            following = next(filter(None, (as_id(value(last)) for last in reversed(sources))), None)
        else:
            step = 1 if listing.page else len(sources)
            following = str(int(at or self._first_count()) + step)
        if more and not following:
            raise ConnectorError(f"{reply} with no way to ask for the next page; check the paging")
        return following

    def _advance(self, position: Position, following: str, content: str) -> None:
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        position.at = following
        position.pages += 1
        position.laps += digest == position.landmark
        if position.laps >= MAX_LAPS:
            raise Permanent(
                f"the listing of {self._start.path} keeps repeating its pages; "
                "check the paging's param, or set list.more if the server repeats its last page"
            )
        if position.pages.bit_count() == 1:
            position.landmark = digest


def _encoded(position: Position) -> str:
    return msgspec.json.encode(position).decode()


def _token(value: Value, setting: str) -> str | None:
    if isinstance(value, dict | list) or value is True:
        raise ConnectorError(f"{setting} selected {type_name(value)}; it must select text")
    return as_id(value)


def _next_link(reply: Reply) -> str | None:
    links = _LINK.findall(",".join(reply.response.headers.getall("Link", ())))
    return next((url for url, parameters in links if _REL_NEXT.search(parameters)), None)


def _with_parameter(url: URL, name: str, value: str) -> URL:
    pairs = [pair for pair in url.raw_query_string.split("&") if pair]
    pairs = [pair for pair in pairs if unquote(pair.partition("=")[0]) != name]
    pairs.append(f"{quote(name)}={quote(value, safe='')}")
    return URL(f"{url.with_query(None)}?{'&'.join(pairs)}", encoded=True)


def _written(instant: datetime, since: Since) -> str:
    """Rounded down to the second, which only widens what is asked for."""
    if since.format == "rfc3339":
        return format_instant(instant.replace(microsecond=0))
    return str(int(instant.timestamp()) * (1000 if since.format == "epochMillis" else 1))
