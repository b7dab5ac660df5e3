"""Runs logic and automations: the interpreter, its journal, triggers and schedules."""
