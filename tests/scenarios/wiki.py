"""A bundle with documents, and the people who revise them."""

from dataclasses import dataclass

from memql.client import Client
from tests.harness import eventually

PAGE = "v1:t:page"
BUNDLE = """
use platform.builtins.{ awaitApproval, proposeRevision }
use platform.revisions.builtins.{ applyRevision, draftRevision, revisionFacts }

concept page {
  body    string @maxLength(300000)
  title   string @maxLength(10)
  editor  string
  views   int
  token   string @internal
}

@rowAuthz(owner="keeper")
concept diary { keeper string  body string }

@template
automation editorThenAdmin {
  given := builtin revisionFacts()
  builtin draftRevision(text: given.current + " " + trim(given.text) + " (" + now + ")")
  builtin awaitApproval(name: "editor", role: "writer", users: [given.row.editor])
  builtin awaitApproval(name: "admin", role: "admin")
  builtin applyRevision()
}

@template
automation unasked {
  builtin draftRevision(text: "unreviewed")
  builtin applyRevision()
}

@template
automation switched {
  builtin draftRevision(text: "harmless")
  builtin awaitApproval(role: "writer")
  builtin draftRevision(text: "something else")
  builtin applyRevision()
}

@template
automation deaf {
  builtin draftRevision(text: "unwanted")
  builtin awaitApproval(role: "writer") on error continue
  builtin applyRevision()
}

@template
automation twoUnderOneName {
  builtin draftRevision(text: "half reviewed")
  for user in ["bo", "cy"] {
    builtin awaitApproval(role: "writer", users: [user])
  }
  builtin applyRevision()
}

@template
automation robot {
  builtin proposeRevision(conceptId: "v1:t:page", rowId: "p", field: "body", expectedVersion: 1)
}
"""


@dataclass
class Wiki:
    """Ana proposes, and Bo is the page's editor."""

    ana: Client
    bo: Client

    @classmethod
    async def open(cls, engine):
        wiki = cls(await engine.client_for("ana"), await engine.client_for("bo"))
        await wiki.ana.put(PAGE, "p", {"body": "Returns take 14 days.", "editor": "bo"})
        return wiki

    async def propose(self, text="Returns take 30 days.", **args):
        place = {"conceptId": PAGE, "rowId": "p", "field": "body", "expectedVersion": 1}
        made = await self.ana.builtin("platform.proposeRevision", **place | args, text=text)
        return await settled(self.ana, made)

    async def bodies(self):
        return [version.payload["body"] for version in await self.bo.history(PAGE, "p")]


async def settled(client, revision):
    async def look():
        shown = await client.builtin("platform.showRevision", revisionId=revision["id"])
        return shown["status"] != "working" and shown

    return await eventually(look)


async def decide(client, waiting, verb="approve", **args):
    (approval,) = waiting["awaiting"]
    return await client.builtin(f"platform.{verb}", approvalId=approval, **args)
