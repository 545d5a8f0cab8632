"""One module a file format. Each has `read(path, request)`, which returns a `Dataset`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from gpusel.errors import InputError, Name
from gpusel.files.dataset import Dataset
from gpusel.files.source import GZIP_MAGIC, extension

if TYPE_CHECKING:
    from gpusel.files.request import Request

# A file with any other extension is a text table.
_MODULES = {
    ".arff": "arff",
    ".gct": "gct",
    ".mat": "gems",
    ".mtx": "tenx",
    ".rcc": "per_sample",
    **dict.fromkeys([".h5", ".h5ad", ".hdf5", ".zarr"], "containers"),
    **dict.fromkeys([".npy", ".npz"], "arrays"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
}
_BINARY = ("arrays", "containers", "excel", "gems", "parquet")
_TABLES = ("arff", "delimited", "excel", "gct", "parquet")
# Each of these options applies only to some formats.
_ONLY = {
    "layer": ("containers",),
    "use_raw": ("containers",),
    "gene_column": (*_TABLES, "containers", "per_sample"),
    "value_column": (*_TABLES, "per_sample"),
    "keep_column": _TABLES,
}
_FROM_R = "in R, save the matrix with write.csv, or single cells with DropletUtils::write10xCounts"
# Each row gives extensions, the format that they stand for, and how to convert it.
_UNREAD = (
    (".loom", "a loom file", "in Python, run anndata.io.read_loom(path).write_h5ad('data.h5ad')"),
    (".soft", "a GEO SOFT file", "download the series matrix from GEO, or export GEOquery's Table in R"),
    (".gctx", "a GCTX file", "convert it to GCT with cmapPy's gctx2gct"),
    (".rds .rda .rdata .qs .h5seurat", "an R object (RDS, RData or Seurat)", _FROM_R),
    (".h5mu", "a MuData file", "in Python, run mudata.read(path)['rna'].write_h5ad('data.h5ad')"),
    (".zip", "a zip archive", "unzip it, and give the file, folder or .zarr store that it holds"),
    (".tar .tgz .7z .rar", "an archive", "unpack it, and give the file or folder that it holds"),
    (".bz2 .xz .zst", "compression other than gzip", "decompress it"),
    (".pkl .pickle", "a pickle, which is unsafe to load", "save it with pandas' to_parquet or to_csv"),
    (
        ".feather .arrow",
        "an Arrow (Feather) file",
        "in Python, run pandas.read_feather(path).to_parquet(...)",
    ),
    (".json .sav .dta .sas7bdat .numbers", "another program's table", "export it as CSV"),
    (".cel .idat", "a raw microarray scan", "summarise the scans with oligo or limma in R, and save a CSV"),
    (".bam .sam .cram .fastq .fq", "sequencing reads", "count them with featureCounts, STAR or salmon"),
)


def module_of(path: Path) -> str:
    """The name of the module that reads this file or folder."""
    if extension(path) in _MODULES and (path.exists() or "*" not in str(path)):
        return _MODULES[extension(path)]
    if path.is_dir():
        held = {extension(file) or file.name for file in path.iterdir()}
        if held & {".zgroup", ".zarray"} or (path / "zarr.json").exists():
            return "containers"
        return "tenx" if ".mtx" in held else "per_sample"
    return "per_sample" if "*" in str(path) and not path.exists() else "delimited"


def streams(path: Path) -> bool:
    """Whether the file's matrix can stay on disk."""
    return extension(path) == ".npy" or module_of(path) == "containers"


def refuse_unread(path: Path) -> None:
    """Name a format that gpusel does not read, with a way to convert it."""
    if not path.is_file():
        return
    for extensions, name, conversion in _UNREAD:
        if extension(path) in extensions.split():
            raise InputError(f"gpusel does not read {name}; to convert it, {conversion}")
    if module_of(path) in _BINARY:
        with path.open("rb") as file:
            if file.read(2) == GZIP_MAGIC:
                raise InputError("only text formats can be read gzipped; decompress it with gunzip")


def read(path: Path, request: "Request") -> Dataset:
    """Read the matrix, with whatever names and labels are in its own file."""
    module = module_of(path)
    if module != "per_sample":
        path.stat()
    refuse_unread(path)
    unfit = [
        option for option, modules in _ONLY.items() if getattr(request, option) and module not in modules
    ]
    if request.backed and not streams(path):
        raise InputError("only .h5ad, HDF5, Zarr and .npy can stay on disk; leave out ", Name("backed"))
    if unfit:
        raise InputError(Name(unfit[0]), " does not apply to this format; leave it out")
    data: Dataset = importlib.import_module(f"{__name__}.{module}").read(path, request)
    if module not in _TABLES:
        for name in request.ignore_column:
            if name not in data.annotations and not request.in_sheet(name):
                raise InputError(f"no column {name!r} describes its samples; check ", Name("ignore_column"))
    return data
