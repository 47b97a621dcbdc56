"""The Typer application. The commands import the library lazily, so that `--help` starts quickly."""

from collections import Counter
from typing import Annotated, Any

import typer

from swarmcast.cli.compare import run_compare
from swarmcast.cli.fit import run_demo, run_fit
from swarmcast.cli.help import GroupedHelpCommand
from swarmcast.cli.inspect import run_inspect
from swarmcast.cli.predict import run_predict
from swarmcast.cli.score import run_score
from swarmcast.cli.update import run_update
from swarmcast.version import __version__

COMMANDS = frozendict(
    demo=run_demo,
    inspect=run_inspect,
    fit=run_fit,
    predict=run_predict,
    score=run_score,
    compare=run_compare,
    update=run_update,
)


class StrictCommand(GroupedHelpCommand):
    """A command that rejects a repeated single-valued option, of which the parser would keep the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Check `args` for repeated options, then parse them."""
        if not ctx.resilient_parsing:
            *_, parsed_options = self.make_parser(ctx).parse_args(list(args))
            for option, count in Counter(parsed_options).items():
                is_idempotent = getattr(option, "is_flag", False) and not option.secondary_opts
                if count > 1 and not (option.multiple or is_idempotent):
                    flags = " / ".join(option.opts + option.secondary_opts)
                    ctx.fail(f"{flags} is given {count} times, but takes one value. Give it once.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Turn a file of wind, solar or load measurements into a tuned, back-tested forecaster.",
    epilog="Start with: swarmcast demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help takes longer to import than everything else.
    context_settings={
        "help_option_names": ["-h", "--help"],
        # If these flags default to None, Typer imports pydantic before a command's `--help`.
        "default_map": dict.fromkeys(["help", "install_completion", "show_completion"], False),
    },
)
for command_name, command in COMMANDS.items():
    app.command(command_name, cls=StrictCommand)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"swarmcast {__version__}")
        raise typer.Exit


@app.callback()
def _add_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass
