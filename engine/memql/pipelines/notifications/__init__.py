"""What a run tells a chat, and how that is sent."""
