"""One module for each family of constructs: its rules, and what it compiles to."""
