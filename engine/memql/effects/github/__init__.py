"""GitHub: a client for one repository, and the effects that draft, fill and publish a release."""

from memql.effects.github.assets import File, UploadAsset
from memql.effects.github.client import GitHub
from memql.effects.github.drafts import CreateDraft, Notes, PromoteDraft
from memql.effects.github.releases import Tag
from memql.effects.github.settings import Access

__all__ = ["Access", "CreateDraft", "File", "GitHub", "Notes", "PromoteDraft", "Tag", "UploadAsset"]
