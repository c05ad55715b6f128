"""A release's README.md, for its recipient. It is made from the manifest alone, so it holds nothing more.

Its last line is a checksum of its text and the manifest. By that the verifier tells a README in an earlier version's
words from one that was changed.
"""

import hashlib
import json
import re
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from kmfc_spark.release.manifest import Manifest, count_step
from kmfc_spark.release.promise_table import promise_rows

README = "README.md"


def render(manifest: Manifest) -> str:
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"text": _text, "count": "{:,}".format}
    template = environment.from_string(files(__package__).joinpath("readme.md.j2").read_text("utf-8"))
    rows = list(promise_rows(manifest.asked, manifest.reached))
    text = template.render(**dict(manifest), promise_rows=rows, count_step=count_step(manifest.asked.k))
    return text + _seal(text.encode(), manifest)


def is_sealed(content: bytes, manifest: Manifest) -> bool:
    text = content[: -len(_seal(b"", manifest))]
    return content == text + _seal(text, manifest).encode()


def _seal(text: bytes, manifest: Manifest) -> str:
    """Never change this: published releases bear it. Defaults are left out, so that later keys do not alter it."""
    stated = json.dumps(manifest.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
    return f"<!-- checksum {hashlib.sha256(text + stated.encode()).hexdigest()} -->\n"


def _text(name: str) -> str:
    """A column's name may hold anything, and must not be read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(name.splitlines()))
