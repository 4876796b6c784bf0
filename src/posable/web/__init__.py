"""The browser editor: its server here, its page in static/."""
