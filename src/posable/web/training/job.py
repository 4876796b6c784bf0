"""The files of one training job, through which the editor and the training process speak. See docs/formats.md."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from posable.core.files import replacing
from posable.web.disk import folder_size, safe_name

Record = TypeVar("Record", bound=BaseModel)


class Survey(BaseModel):
    """What `posable check` found in the job's data. Only the first of the skipped files have their reason here."""

    pictures: int
    skipped: int
    reasons: list[str]
    notes: list[str]


class Order(BaseModel):
    """What the user asked for. Only the editor writes it."""

    version: int = 1
    title: str  # also the name of the data, and of the run folder
    size: int | None = None  # the bytes in all the files that the user chose; release 0.6 did not record it
    fit: str = "crop"
    survey: Survey | None = None
    mirror: bool = False
    minutes: float = 0  # in all, over every time that it was trained further; 0 until it is started


class Status(BaseModel):
    """How far training has come. The training process writes it while it runs."""

    activity: str = ""
    seconds_left: float | None = None
    sampled_step: int | None = None  # the generator's step that the sheet of samples shows
    warnings: list[str] = []
    verdict: str | None = None  # whether the finished generator poses; if it does not, this is among the warnings too
    problem: str | None = None
    is_finished: bool = False


class Job:
    """One job's folder, which holds the uploaded data and an ordinary run folder."""

    def __init__(self, folder: Path) -> None:
        self.id = folder.name
        self.folder = folder
        self.sheet = folder / "check.png"
        self.wanted = folder / "wanted"  # it exists for as long as the user wants training to go on
        self.lock = folder / ".lock"
        self.errors = folder / "errors.txt"
        self.order_file = folder / "order.json"
        self._status = folder / "status.json"

    def exists(self) -> bool:
        return self.folder.is_dir()

    def order(self) -> Order:
        return _read(self.order_file, Order) or Order(title="Damaged run")

    def status(self) -> Status:
        return _read(self._status, Status) or Status()

    def write(self, record: Order | Status) -> None:
        with replacing(self.order_file if isinstance(record, Order) else self._status, private=True) as file:
            file.write(record.model_dump_json().encode())

    def upload_problem(self) -> str | None:
        """Say why the data cannot be taken for all that the user chose, or return None if it has all arrived."""
        order = self.order()
        if order.survey:
            return None
        way_out = "If the copying was cut short, as by a reload, choose them again."
        if order.size is None:
            return f"These files may not all have arrived. {way_out}"
        if (arrived := folder_size(self.data.parent)) < order.size:
            return f"Only {100 * arrived // order.size}% of these files arrived. {way_out}"
        return None

    @property
    def data(self) -> Path:
        return self.folder / "data" / safe_name(self.order().title)

    @property
    def run(self) -> Path:
        return self.folder / "run" / safe_name(self.order().title)

    def for_page(self, message: str) -> str:
        """Return a command's message without the server's paths, and without its second line, which names options."""
        title = self.order().title
        return message.strip().partition("\n")[0].replace(str(self.data), title).replace(str(self.run), title)


def _read(file: Path, kind: type[Record]) -> Record | None:
    with suppress(OSError, ValidationError):
        return kind.model_validate_json(file.read_bytes())
    return None
