"""A Pipeline's dealings with GitHub: its webhooks, pull requests and check runs."""
