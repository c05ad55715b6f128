"""The facts about people's lists."""
