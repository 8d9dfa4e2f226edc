"""Folders in a bucket (gs:// or s3://), through fsspec. All other code sees local folders."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from upconv.cli import find_data
from upconv.data.cache import CACHE
from upconv.errors import UserError
from upconv.files import atomic_folder, scratch_folder, short_hash, walk_visible

CLIENTS = {"s3": "s3fs", "gs": "gcsfs"}


def is_remote(address: object) -> bool:
    return str(address).partition("://")[0] in CLIENTS


class Bucket:
    def __init__(self, address: str) -> None:
        import fsspec

        importlib.import_module(CLIENTS[address.partition("://")[0]])  # says what to install
        self.address = address.rstrip("/")
        with self._errors():
            self.files, self.root = fsspec.core.url_to_fs(self.address, use_listings_cache=False)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each client has many kinds
            advice = "Check the address and your credentials."
            raise UserError(f"Cannot use {self.address}: {error}. {advice}") from error

    def listing(self) -> dict[str, Any]:
        """Each file's size and version, by its name in the folder."""
        with self._errors():
            found = self.files.find(f"{self.root}/", detail=True)
        return {
            name: (about["size"], about.get("ETag") or about.get("etag"))
            for path, about in sorted(found.items())
            if (name := path.removeprefix(f"{self.root}/")) != path and name and name[-1] != "/"
            if ".." not in name.split("/") and not name.startswith("/")
        }

    def download(self, names: list[str], folder: Path) -> None:
        if names:
            with self._errors():
                self.files.get(
                    [f"{self.root}/{n}" for n in names], [str(folder / n) for n in names]
                )

    def change(self, name: str, source: Path | None) -> None:
        """Upload one file, or without `source` delete it."""
        with self._errors():
            target = f"{self.root}/{name}"
            self.files.put_file(str(source), target) if source else self.files.rm_file(target)


def fetch(address: object) -> Path:
    """A local folder as it is, or a bucket's folder, which is downloaded once into data/cache/."""
    if not is_remote(address):
        return Path(str(address))
    bucket = Bucket(str(address))
    if not (listing := bucket.listing()):
        raise UserError(f"There are no files under {address}.")
    folder = CACHE / f"bucket-{short_hash((bucket.address, listing))}"
    if not folder.exists():
        with atomic_folder(folder, shared=True) as draft:
            bucket.download(list(listing), draft)
    return folder


def fetch_data(address: object | None) -> Path:
    return find_data(None if address is None else fetch(address))


class Output:
    """Where a command writes: a local folder, which push() copies to a bucket if there is one."""

    def __init__(self, folder: Path, bucket: Bucket | None = None) -> None:
        self.folder, self.bucket = folder, bucket
        self.pushed = self._state() if bucket else {}

    def _state(self) -> dict[str, int]:
        paths = walk_visible(self.folder)
        return {path.relative_to(self.folder).as_posix(): path.stat().st_mtime_ns for path in paths}

    def push(self) -> None:
        """A record goes up after what it describes, and nothing is deleted before that."""
        if self.bucket:
            state = self._state()
            for name in sorted(state, key=lambda name: name.endswith(".json")):
                if state[name] != self.pushed.get(name):
                    self.bucket.change(name, self.folder / name)
            for name in self.pushed.keys() - state.keys():
                self.bucket.change(name, None)
            self.pushed = state


@contextmanager
def open_output(address: object) -> Iterator[Output]:
    if not is_remote(address):
        yield Output(Path(str(address)))
        return
    bucket = Bucket(str(address))
    with scratch_folder() as folder:
        bucket.download(list(bucket.listing()), folder)
        bucket.change(".writable", Path(__file__).with_name("__init__.py"))  # fail now, not later
        bucket.change(".writable", None)
        yield Output(folder, bucket)
