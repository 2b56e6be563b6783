"""`partialcp reproduce`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from partialcp import experiments
from partialcp._cli._command import Argument, Option, print_json
from partialcp._cli._options import Device, Json, check_plot, save_plot


def reproduce(
    datasets: Annotated[
        list[str],
        Argument(
            metavar="DATASET...", help="mnist, kmnist, fashion-mnist, lost, msrcv2 or birdsong."
        ),
    ],
    data: Annotated[Path, Option(metavar="FOLDER", help="Where the data sets' files are.")],
    contamination: Annotated[
        list[str] | None,
        Option(help="For images. Repeatable; by default random-0.1, random-0.7 and instance."),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="The number of runs to average.")] = 5,
    epochs: Annotated[
        int | None, Option(min=1, help="By default 25 for images, and 200 for the real sets.")
    ] = None,
    runs: Annotated[
        Path, Option(metavar="FOLDER", help="Keeps finished runs, so that a rerun resumes.")
    ] = Path("runs"),
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw set size and coverage per rule.")
    ] = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Run the paper's protocol, and compare with its figures.

    \b
    Examples:
      partialcp reproduce lost msrcv2 birdsong --data data --plot real.png
      partialcp reproduce mnist --data data --contamination random-0.7 --seeds 2
    """
    running = experiments.reproduce(
        datasets,
        data,
        contaminations=contamination,
        seeds=seeds,
        epochs=epochs,
        runs=runs,
        device=device,
    )
    check_plot(plot, [])
    outcomes = []
    for outcome in running:
        outcomes.append(outcome)
        if not json:
            print(outcome, end="\n\n", flush=True)
    if plot is not None:
        save_plot(experiments.plot(outcomes), plot)
    if json:
        print_json({"results": [outcome.to_dict() for outcome in outcomes]})
