"""The arguments and options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

RunArgument = Annotated[str, Argument(metavar="RUN", help="A run's store: a folder or a URL.")]
ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="A run's store, or a model exported from one.")
]
LabelledSource = Annotated[
    str, Argument(metavar="SOURCE", help="A folder with a sub-folder per class, or a CSV manifest.")
]
StoreOption = Annotated[
    str, Option("--store", metavar="RUN", help="The folder or URL that keeps the results.")
]
ResumeOption = Annotated[
    str | None, Option("--store", metavar="FOLDER", help="Keep results here, so as to resume.")
]
OutOption = Annotated[str, Option("--out", metavar="FILE.csv", help="The file to write.")]
RecipeOption = Annotated[
    str,
    Option("--recipe", metavar="NAME|FILE.toml", help="latent, likelihood, bow, residual or deep."),
]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
FoldsOption = Annotated[
    str | None,
    Option("--folds", metavar="N|groups", help="Cross-validate, then train on all items."),
]
WorkersOption = Annotated[
    int | None,
    Option("--workers", metavar="N", help="Local workers: one a core by default, 0 for none."),
]
SchedulerOption = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Join this Dask scheduler.")
]
ClusterOption = Annotated[
    str | None,
    Option("--cluster", metavar="FILE.toml", help="Start a SLURM or Kubernetes cluster."),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]


def parsed_settings(texts: list[str] | None, folds: str | None = None) -> dict[str, Any]:
    from distrep.pipeline.recipes import parse_setting

    return dict(map(parse_setting, [*(texts or []), *([f"split.folds={folds}"] if folds else [])]))
