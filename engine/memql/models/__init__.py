"""Language models at run time: prompts, their routing, tools, budgets and the call journal."""
