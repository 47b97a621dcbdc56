"""Progress display on standard error: a bar on a terminal, and otherwise one line per stage."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

lazy import rich.progress
lazy from rich.console import Console

from swarmcast.keywords.aliases import ProgressCallback


@contextmanager
def open_progress(progress: ProgressCallback | bool | None) -> Iterator[ProgressCallback | None]:
    """Yield the callback for a `progress` argument: one that draws a bar for True, and None for False."""
    if progress is True:
        with _show_progress_bar() as callback:
            yield callback
    else:
        yield progress or None


@contextmanager
def _show_progress_bar() -> Iterator[ProgressCallback]:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, force_jupyter=False)
    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.fields[status]}", markup=False),
        rich.progress.TimeRemainingColumn(compact=True),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,  # Rich would send what the caller prints to standard error.
    )

    def update_bar(stage: str, completed: int, total: int | None, best_score: float | None) -> None:
        if not bar.tasks or bar.tasks[0].description != stage:
            for task_id in bar.task_ids:
                bar.remove_task(task_id)
            bar.add_task(stage, total=total, status="")
            if not console.is_terminal:
                console.print(stage)
        status = f"{completed}/{total}" if total else str(completed or "")
        if best_score is not None and math.isfinite(best_score):
            status += f", best {best_score:.5g}"
        bar.update(bar.task_ids[0], completed=completed, total=total, status=status)

    with bar:
        yield update_bar
