"""A Pipeline's repository: reaching it, reading its manifest, and watching it for commits."""
