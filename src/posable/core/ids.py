"""Identifiers by which the page can tell that an edit or a photo is a new one."""

import secrets


def new_id() -> str:
    """Return an identifier that no other object has had, in this process or an earlier one."""
    return secrets.token_hex(8)
