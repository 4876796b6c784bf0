"""The protocol's one definition, and the page's types that are generated from it."""

from posable.web.client_connection import Inbox
from posable.web.protocol import commands
from posable.web.protocol.typescript import DECLARATIONS_FILE, declarations


def test_the_pages_types_are_current():
    assert DECLARATIONS_FILE.read_text("utf-8") == declarations(), "run: python -m posable.web.protocol.typescript"


def test_the_inbox_drops_only_commands_that_the_next_one_overrides():
    sent = [
        commands.Move(type="move", targets=[(1, 1)]),
        commands.Move(type="move", targets=[(2, 2)]),
        commands.Slide(type="slide", name="a", value=1),
        commands.Slide(type="slide", name="b", value=1),
        commands.Slide(type="slide", name="b", value=2),
        commands.RenameSlider(type="rename_slider", name="b", title="S"),
        commands.RenameSlider(type="rename_slider", name="b", title="Smile"),
        commands.Undo(type="undo"),
        commands.Undo(type="undo"),
    ]
    inbox = Inbox()
    for command in sent:
        inbox.put(command)
    taken = [(command, inbox.taken) for command in iter(inbox.take, None)]
    assert taken == [(sent[index], index + 1) for index in (1, 2, 4, 6, 7, 8)]


def test_a_target_that_goes_stale_while_other_tabs_have_the_model_is_never_solved():
    first, second = (commands.Move(type="move", targets=[(at, at)]) for at in (1, 2))
    inbox = Inbox()
    inbox.put(first)
    taken = inbox.take()
    inbox.put(second)
    inbox.put(release := commands.Release(type="release"))
    assert (inbox.newest(taken), inbox.newest(second), inbox.taken) == (second, second, 2)
    assert inbox.take() == release
    inbox.put(first)
    inbox.put(cancel := commands.CancelDrag(type="cancel_drag"))
    assert inbox.take() == cancel
