"""The `lexmill` command."""

import errno
import io
import sys
from typing import Any

import click

from .. import __version__
from .._text import printable
from . import bpe, crf, demo, embed


def _is_closed_pipe_on_windows(error: Exception) -> bool:
    """There, a write to one fails with EINVAL (bpo-19612). An error about a file would name it."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return is_invalid and sys.platform == "win32"


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace", newline="")
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # click ends quietly
        except (ValueError, TypeError, KeyError, OSError, ModuleNotFoundError) as error:
            if _is_closed_pipe_on_windows(error):
                raise BrokenPipeError(errno.EPIPE, "Broken pipe") from error
            raise click.ClickException(printable(str(error))) from error
        return result


@click.group(
    cls=_Commands,
    commands=[demo.demo, bpe.bpe, embed.embed, crf.crf],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="lexmill")
def main() -> None:
    """BPE tokenizers, word embeddings and CRF taggers."""
