"""The commands joined into one program: its help, its command line, and its exit status."""

import errno
import io
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import seqsmith
from seqsmith.cli import align, cache, check, demo, deploy, evaluate, predict, train, translate
from seqsmith.cli.console import say, showing_notices, silence
from seqsmith.cli.options import TASK_NAMES
from seqsmith.core.errors import InputError, SeqsmithError, is_closed_pipe, is_out_of_memory
from seqsmith.core.extras import missing

_DATA_FLAGS = ("--train", "--valid", "--shortlist", "--test")  # each takes every word up to the next flag


class _Command(TyperCommand):
    """Lists flags under headings, the same with any version of Typer.

    Typer has headings only in its boxed help, which reads brackets as markup.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [one for one in self.get_params(ctx) if one.param_type_name == "argument"]
        return [*(_name(one) if one.required else f"[{_name(one)}]" for one in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for one in self.get_params(ctx):
            usual = "Arguments" if one.param_type_name == "argument" else "Options"
            heading = getattr(one, "rich_help_panel", None) or usual
            sections.setdefault(heading, []).append((_name(one), _explanation(one)))
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def _name(parameter: Any) -> str:
    """A value with no `metavar` is named after the last word of its flag."""
    value = parameter.metavar or parameter.name.rpartition("_")[2].upper()
    if parameter.param_type_name == "argument":
        return value + "..." * (parameter.nargs != 1)
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _explanation(parameter: Any) -> str:
    text = parameter.help or ""
    if TASK_NAMES in text:
        from seqsmith.tasks import TASKS

        *names, last = TASKS.names()
        text = text.replace(TASK_NAMES, f"{', '.join(names)} or {last}")
    if parameter.required:
        return text + " Required." * (parameter.param_type_name == "option")
    return f"{text} Default: {parameter.default}." if parameter.default and "Default" not in text else text


app = typer.Typer(
    help="Train sequence models from scratch on your own files.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    check.check,
    train.train,
    train.recipe,
    predict.predict,
    translate.translate,
    evaluate.evaluate,
    evaluate.score,
    predict.generate,
    align.align,
    evaluate.metric,
    evaluate.compare,
    evaluate.inspect,
    deploy.export,
    deploy.serve,
    cache.cache,
):
    app.command(cls=_Command)(command)
_data = typer.Typer(help="List and fetch public data sets.", no_args_is_help=True, rich_markup_mode=None)
_data.command("list", cls=_Command)(train.list_data_sets)
_data.command("get", cls=_Command)(train.get_data_set)
app.add_typer(_data, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"seqsmith {seqsmith.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _repeat_data_flags(words: Sequence[str]) -> list[str]:
    """Rewrite `--train a b` as `--train a --train b`, since a Typer option takes one value."""
    rewritten: list[str] = []
    flag = None
    for word in words:
        if word.startswith("-") and word != "-":
            name = word.partition("=")[0]
            flag = name if name in _DATA_FLAGS else None
        elif flag is not None and rewritten[-1] != flag:
            rewritten.append(flag)
        rewritten.append(word)
    return rewritten


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8 in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    words = _repeat_data_flags(sys.argv[1:] if arguments is None else arguments)
    try:
        with showing_notices():
            app(words, prog_name="seqsmith")
    except SystemExit as ended:
        return ended.code if isinstance(ended.code, int) else 1
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "numba"):  # which a light install leaves out
            raise
        say(f"error: {missing(error.name)}")
        return 2
    except SeqsmithError as error:
        say(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        if is_closed_pipe(error):
            silence(sys.stdout)
            return 0
        if error.filename is None:
            raise
        say(f"error: {error.filename}: {error.strerror}.")  # such as a name too long, or a forbidden folder
        return 1 if error.errno == errno.ENOSPC else 2
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        say("error: the memory ran out. Free some, or split the input or its longest lines.")
        return 1
    return 0
