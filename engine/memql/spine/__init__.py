"""The Spine: a goal becomes a run, by a recipe that users can replace."""
