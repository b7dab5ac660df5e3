"""A person's decision about exact content, for any feature that must not act without one."""
