"""The groups of options that several commands share."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from gpusel.checks import one_of
from gpusel.methods.registry import registry


def option(help: str, *names: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


Direction = Annotated[str, option("Prefer genes that go this way.", metavar="both|up|down")]
GeneCount = Annotated[str | None, option("How many genes; by default 10 a class.", "-k", metavar="N|all")]
AllSamples = Annotated[bool, option("Ignore the file's train/test split.", "--all-samples")]
Alpha = Annotated[float | None, option("Smoothing for bayes; by default 1/regions.", metavar="A")]
Output = Annotated[
    Path | None, option("Write the table: .tsv, .csv or .json.", "--output", "-o", metavar="FILE")
]


def _input(help: str, *names: str, metavar: str | None = "NAME") -> Any:
    return option(help, *names, panel="Input", metavar=metavar)


def _layout(help: str, *names: str, metavar: str | None = "NAME") -> Any:
    return option(help, *names, panel="Where a file can be read in two ways", metavar=metavar)


@dataclass
class Input:
    """The file and the keywords of `gpusel.read`, under the same names."""

    file: Annotated[
        Path | None,
        typer.Argument(help="The expression matrix, or a folder with a file a sample.", metavar="FILE"),
    ] = None
    example: Annotated[str | None, _input("Use a built-in data set: srbct.")] = None
    labels: Annotated[Path | None, _input("A sample sheet or CLS file.", metavar="FILE")] = None
    label_column: Annotated[str | None, _input("The column that holds the classes.")] = None
    layer: Annotated[str | None, _input("An .h5ad layer in place of X.")] = None
    use_raw: Annotated[bool, _input("An .h5ad file's raw in place of X.", "--use-raw", metavar=None)] = False
    gene_symbols: Annotated[str | None, _input("The column that holds gene symbols.")] = None
    genes_in: Annotated[str | None, _layout("Where the genes are.", metavar="rows|columns")] = None
    sample_column: Annotated[str | None, _layout("The column that names the samples.")] = None
    gene_column: Annotated[str | None, _layout("The column that names the genes.")] = None
    value_column: Annotated[str | None, _layout("The measure to read, such as TPM or STAR's reverse.")] = None
    worksheet: Annotated[list[str] | None, _layout("The worksheet to read. May be repeated.")] = None
    ignore_column: Annotated[list[str] | None, _layout("Not a gene, sample or label. May be repeated.")] = (
        None
    )
    keep_column: Annotated[list[str] | None, _layout("A gene or sample after all. May be repeated.")] = None
    absent: Annotated[
        str | None, _layout("What a gene is in a sample that does not list it.", metavar="zero|missing")
    ] = None
    na_class: Annotated[bool, _layout("The label NA is a class.", "--na-class", metavar=None)] = False


@dataclass
class Values:
    normalize: Annotated[
        str,
        option(
            "auto normalises counts, TPM and the like, and takes logs.",
            panel="Values",
            metavar="auto|log|none",
        ),
    ] = "auto"
    target_sum: Annotated[
        float | None, option("Counts per sample; by default their median.", panel="Values", metavar="N")
    ] = None
    missing: Annotated[
        str, option("What to do with missing values.", panel="Values", metavar="mean|drop|raise")
    ] = "mean"
    log_base: Annotated[
        float | None,
        option(
            "For fold changes: the base of logged values, or 0 if unlogged.",
            panel="Values",
            metavar="B",
        ),
    ] = None
    min_samples: Annotated[
        int | None,
        option("Pick only genes that are non-zero in this many samples.", panel="Values", metavar="N"),
    ] = None
    n_regions: Annotated[int, option("Regions in a gene's range, 2 to 64.", panel="Values", metavar="N")] = 5

    def arguments(self) -> dict[str, Any]:
        """As keyword arguments of `gpusel.select`."""
        normalize = one_of("--normalize", self.normalize.lower(), ("auto", "log", "none"))
        return {**vars(self), "normalize": None if normalize == "none" else normalize}


def _design(help: str, *names: str, metavar: str | None = "NAME") -> Any:
    return option(help, *names, panel="Design", metavar=metavar)


@dataclass
class Comparison:
    """What `cli.design.designed` turns into `batch`, `covariates` and `reference`."""

    batch_column: Annotated[str | None, _design("Compare within these batches, donors or pairs.")] = None
    no_batch: Annotated[
        bool, _design("Do not adjust for a column named batch.", "--no-batch", metavar=None)
    ] = False
    covariate: Annotated[
        list[str] | None, _design("A column to adjust for, such as age. May be repeated.")
    ] = None
    reference: Annotated[
        list[str] | None,
        _design("Compare with this class, not the rest. Repeat it to pool.", metavar="CLASS"),
    ] = None
    replicate_column: Annotated[
        str | None, _design("Sum each donor's cells by class, and compare donors.")
    ] = None

    def columns(self) -> list[str]:
        """The columns that these options name, which a reader must not take for genes."""
        return [name for name in (self.batch_column, self.replicate_column, *(self.covariate or [])) if name]


def _genes(help: str, metavar: str) -> Any:
    return option(help, panel="Which genes may be picked", metavar=metavar)


@dataclass
class Genes:
    include: Annotated[list[str] | None, _genes("Genes that must be picked.", "A,B|FILE")] = None
    exclude: Annotated[list[str] | None, _genes("Genes to bar, or patterns such as 'MT-*'.", "A,B|FILE")] = (
        None
    )
    max_share: Annotated[float | None, _genes("Bar genes with more of all counts than this.", "SHARE")] = None
    max_fdr: Annotated[float | None, _genes("Pick only genes at or under this FDR.", "Q")] = None
    min_log2_fold_change: Annotated[float | None, _genes("The least change, up or down.", "N")] = None
    min_detected: Annotated[
        float | None, _genes("The least share of samples on the higher side.", "SHARE")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """As keyword arguments of `gpusel.select`."""
        return vars(self) | {"include": gene_list(self.include), "exclude": gene_list(self.exclude) or None}

    def files(self) -> list[Path]:
        """The lists that are read, which no output may overwrite."""
        return [
            item
            for item in gene_list([*(self.include or []), *(self.exclude or [])])
            if isinstance(item, Path)
        ]


def gene_list(given: list[str] | None) -> list[str | Path]:
    """Each value is a file, or genes with commas between them."""
    found: list[str | Path] = []
    for value in given or []:
        found += [Path(value)] if os.path.isfile(value) else filter(None, map(str.strip, value.split(",")))
    return found


def methods_help(labelled_only: bool = False) -> str:
    """The names of the methods, for an option's help."""
    with_labels, without = (
        [name for name, m in registry().items() if m.labelled == wanted] for wanted in (True, False)
    )
    text = f"By default it suits the data. With labels: {', '.join(with_labels)}."
    return text if labelled_only else f"{text} Without: {', '.join(without)}."


def gene_count(text: str | None) -> Any:
    """The value of -k: a whole number or "all"."""
    if text is None or text.lower() == "all":
        return text and "all"
    try:
        return int(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither a whole number nor all.", param_hint="-k") from None


@dataclass
class Resources:
    backend: Annotated[str, option("Where to compute.", panel="Resources", metavar="auto|cuda|cpu|numpy")] = (
        "auto"
    )
    threads: Annotated[int | None, option("By default, every core.", panel="Resources", metavar="N")] = None
    memory_limit: Annotated[
        str | None, option("A bound on working memory, such as 2GB.", panel="Resources", metavar="SIZE")
    ] = None
    devices: Annotated[str | None, option("The GPUs to use.", panel="Resources", metavar="0,1|all")] = None
    scheduler: Annotated[
        str | None,
        option("Compute on the Dask cluster at this address.", panel="Resources", metavar="ADDRESS"),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """As keyword arguments of `gpusel.select`."""
        devices = self.devices if self.devices in (None, "all") else whole_numbers("--devices", self.devices)
        return {
            "backend": self.backend,
            "n_threads": self.threads,
            "memory_limit": self.memory_limit,
            "devices": devices,
        }


def whole_numbers(name: str, text: str | None) -> list[int]:
    try:
        return [int(part) for part in str(text).split(",")]
    except ValueError:
        raise ValueError(f"{name} takes whole numbers with commas between them, not {text!r}.") from None


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """A command for typer, in which each parameter that is a group stands for that group's options."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [p for p in own if p.name not in groups] + [
        p for group in members.values() for p in group.values()
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()
        }
        command(**built, **given)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run
