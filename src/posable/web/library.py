"""What the Library dialog lists, and the deleting that the user asks for there."""

from collections import Counter
from contextlib import suppress

from posable.core.errors import PosableError
from posable.edit.session.model_store import ModelStore
from posable.web.protocol import replies
from posable.web.saved_session import About
from posable.web.work_folder import WorkFolder


class Library:
    """The kept work and the models that it was made on. Its methods read the disk, and may load a model."""

    def __init__(self, folder: WorkFolder, models: ModelStore) -> None:
        self.folder = folder
        self.models = models

    def listing(self) -> replies.Library:
        """List the models and, from the latest, the kept work, each with the room that it takes."""
        abouts = {saved: saved.about() for saved in self.folder.saved_sessions()}
        entries = self.models.entries()
        counts = Counter(entry.title for entry in entries)

        def distinct(title: str, key: str) -> str:
            """Add digits of both of a key's hashes to a title that several models have."""
            return f"{title} #{key[:3]}{key[-3:]}" if counts[title] > 1 else title

        work = [
            replies.LibraryWork(
                id=saved.id,
                title=distinct(about.title, about.model) if about else "Unknown model",
                time=saved.modified(),
                bytes=saved.size(),
            )
            for saved, about in abouts.items()
        ]
        models = [
            replies.LibraryModel(
                key=entry.key,
                title=distinct(entry.title, entry.key),
                bytes=entry.size or None,
                time=entry.time,
                needed_by=self._count_made_on(entry.key, [*abouts.values()]) if entry.size else 0,
            )
            for entry in entries
        ]
        return replies.Library(models=models, work=sorted(work, key=lambda each: each.time, reverse=True))

    def needed_by(self, key: str) -> int:
        """Count the pieces of kept work that were made on a model."""
        return self._count_made_on(key, [saved.about() for saved in self.folder.saved_sessions()])

    def delete_model(self, key: str, confirmed_count: int) -> None:
        """Delete the copy of a model, unless more work needs it than the user was told of and agreed to."""
        if (count := self.needed_by(key)) > confirmed_count:
            raise PosableError(f"The model was not deleted, because kept work needs it ({count} in all).")
        try:
            self.models.remove(key)
        except OSError as error:
            raise PosableError(f"Cannot delete the model: {error.strerror}.") from error

    def _count_made_on(self, key: str, abouts: list[About | None]) -> int:
        digests: tuple[str, ...] = ()
        with suppress(PosableError):  # a damaged model is known only by its key
            reference = self.models.reference(key)
            digests = reference.picture, reference.convolutions
        return sum(about.model == key or about.digest in digests for about in abouts if about)
