"""From source text to declarations: tokens, their roles, the grammar and its tree."""
