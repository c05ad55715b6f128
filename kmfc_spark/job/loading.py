"""Reads a job's keys from a file or a mapping, with `--set` on top."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from kmfc_spark.errors import JobError
from kmfc_spark.job.conflicts import conflicts
from kmfc_spark.job.locations import is_local, local_path
from kmfc_spark.job.names import suggestion
from kmfc_spark.job.settings import SECTIONS, Job
from kmfc_spark.job.values import TEXTS

Location = str | os.PathLike[str]
Sections = dict[str, dict[str, Any]]

# Each section's keys, with their types.
KEYS = {name: {key.name: key.type for key in fields(section)} for name, section in SECTIONS.items()}
# Setting one of a pair on the command line withdraws the file's other one.
_RIVALS = {"path": "table", "table": "path", "version": "as_of", "as_of": "version"}


def load_job(
    path: Location,
    *,
    output: Location | None = None,
    private: Location | None = None,
    overrides: Sequence[str] = (),
    supplied: Collection[str] = (),
    needs_output: bool = True,
) -> Job:
    """Read a job file. The other arguments are those of `job_from_dict`."""
    file = local_path(os.fspath(path))
    try:
        mapping = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise JobError(f"The job file {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise JobError(f"The job file {path} is not UTF-8: save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise JobError(
            f"The job file {path} is not valid TOML: {error}. Text goes in straight quotes, "
            "and a path with backslashes in 'single' ones."
        ) from None
    return job_from_dict(
        mapping,
        file.parent,
        output=output,
        private=private,
        overrides=overrides,
        supplied=supplied,
        needs_output=needs_output,
    )


def job_from_dict(
    mapping: Mapping[str, Any],
    base_dir: Location,
    *,
    output: Location | None = None,
    private: Location | None = None,
    overrides: Sequence[str] = (),
    supplied: Collection[str] = (),
    needs_output: bool = True,
) -> Job:
    """Check a job and return its settings, or raise a JobError with one line for each problem.

    The mapping's paths are relative to `base_dir`; those in `output`, `private` and `overrides` to the working
    directory. `supplied` names the tables, "nodes" or "edges", that come as DataFrames and so need no path.
    """
    draft = _Draft()
    for section, entries in mapping.items():
        if section == "lists":
            draft.read_lists(entries, Path(base_dir))
        else:
            draft.read_section(section, entries, Path(base_dir))
    for override in overrides:
        draft.override(override)
    for key, location in (("path", output), ("private", private)):
        if location is not None:
            draft.read_key("output", key, location, Path.cwd())
    for section in supplied:
        draft.sections.setdefault(section, {})

    job = draft.job()
    problems = [*draft.problems.values(), *draft.absent_keys(supplied, needs_output), *conflicts(job, draft.refused)]
    if problems:
        raise JobError("\n".join(problems))
    return job


class _Draft:
    """The good keys so far, and the problems of the others."""

    def __init__(self) -> None:
        self.sections: Sections = {}
        # By "section.key", so that a good override clears the problem of the value that it replaces.
        self.problems: dict[str, str] = {}

    @property
    def refused(self) -> Collection[str]:
        return self.problems.keys()

    def read_lists(self, lists: Any, base: Path) -> None:
        if not isinstance(lists, Mapping) or not all(isinstance(entries, Mapping) for entries in lists.values()):
            self.problems["lists"] = "Each list has a section with its name, such as [lists.films]."
            return
        for name, entries in lists.items():
            if str(name).strip():
                self.read_section(f"lists.{name}", entries, base)
            else:
                self.problems["lists"] = "A list needs a name, as in [lists.films]."

    def read_section(self, section: str, entries: Any, base: Path) -> None:
        if _kind(section) not in KEYS or section == "lists":
            hint = _home_of(section) or suggestion(str(section), KEYS)
            self.problems[section] = f"`{section}` is not a section of a job file.{hint}"
        elif not isinstance(entries, Mapping):
            self.problems[section] = f"`{section}` must be a section that starts with the line [{section}]."
        else:
            self.sections.setdefault(section, {})
            for key, value in entries.items():
                self.read_key(section, key, value, base)

    def read_key(self, section: str, key: str, value: Any, base: Path) -> None:
        name = f"{section}.{key}"
        if key not in KEYS[_kind(section)]:
            hint = _home_of(key) or suggestion(str(key), KEYS[_kind(section)])
            self.problems[name] = f"[{section}] has no key `{key}`.{hint}"
            return
        try:
            # One key at a time, so that the good ones can still be checked against each other.
            value = getattr(SECTIONS[_kind(section)](**{key: value}), key)
        except ValidationError as refusal:
            self.problems[name] = "\n".join(_problem_lines(section, refusal))
            return
        if value is None:
            return
        if key in ("path", "private"):
            value = _absolute(value, base)
        elif key == "hierarchies":
            value = {column: _absolute(file, base) for column, file in value.items()}
        self.sections.setdefault(section, {})[key] = value
        self.problems.pop(name, None)

    def override(self, override: str) -> None:
        name, equals, written = override.partition("=")
        section, key, column = [*name.strip().split(".", 2), "", ""][:3]
        if section == "lists" and key.strip():
            section, (key, _, column) = f"lists.{key}", column.partition(".")
        if not equals or not key:
            self.problems[override] = f"--set {name} must have the form section.key=value, such as privacy.k=10."
            return
        declared = KEYS.get(_kind(section), {}).get(key)
        is_text = any(option in TEXTS for option in (declared, *get_args(declared)))
        value = _typed(written, as_text=is_text or key == "hierarchies")
        keys = self.sections.get(section, {})
        if column:
            if not isinstance(keys.get(key, {}), Mapping):
                self.problems[override] = f"--set {name} needs [{section}] {key} to be a table by column."
                return
            value = {**keys.get(key, {}), column.strip('"'): value}
        if section != "output" and key in _RIVALS:
            keys.pop(_RIVALS[key], None)
        earlier_problem = self.problems.get(f"{section}.{key}")
        self.read_section(section, {key: value}, Path.cwd())
        if column and earlier_problem:
            self.problems[f"{section}.{key}"] = earlier_problem

    def absent_keys(self, supplied: Collection[str], needs_output: bool) -> Iterator[str]:
        def lacks(section: str, key: str) -> bool:
            return key not in self.sections.get(section, {}) and f"{section}.{key}" not in self.problems

        tables = [section for section in self.sections if _kind(section) in ("nodes", "edges", "lists")]
        if not tables:
            yield "The job names no input: add [nodes], [edges] or [lists.NAME]. `kmfc init` proposes a job file."
        for section in tables:
            if section not in supplied and lacks(section, "path") and lacks(section, "table"):
                yield f"[{section}] needs a `path` or a `table`."
        for key, flag, purpose in (("path", "--output", "release"), ("private", "--private", "key and mapping")):
            if needs_output and lacks("output", key):
                yield f"[output] needs `{key}`, the folder for the {purpose}; or pass {flag}."

    def job(self) -> Job:
        sections: Sections = {"output": {}, **self.sections}
        made = {name: SECTIONS[_kind(name)](**keys) for name, keys in sections.items()}
        lists = {name.removeprefix("lists."): made.pop(name) for name in sections if _kind(name) == "lists"}
        return Job(**made, lists=lists)


def _kind(section: str) -> str:
    return "lists" if str(section).startswith("lists.") else section


def _problem_lines(section: str, refusal: ValidationError) -> Iterator[str]:
    for error in refusal.errors():
        key, *column = error["loc"][:2]
        subject = " ".join([str(key), *(f"`{name}`" for name in column)])
        yield f"[{section}] {subject} {error['msg'].removeprefix('Value error, ')}"


def _home_of(key: str) -> str:
    homes = [f"[{section.replace('lists', 'lists.NAME')}]" for section, keys in KEYS.items() if key in keys]
    return f" It belongs under {' or '.join(homes)}." if homes else ""


def _absolute(location: str, base: Path) -> str:
    if not is_local(location):
        return location.rstrip("/")
    if location.startswith("file:"):
        return os.path.normpath(local_path(location))
    return os.path.abspath(base / os.path.expanduser(location))


def _typed(written: str, *, as_text: bool) -> Any:
    """A value from the command line, where the shell has usually taken the quotes away."""
    if not as_text or re.fullmatch(r"\"[^\"]*\"|'[^']*'", written):
        with suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {written}")["value"]
    return written
