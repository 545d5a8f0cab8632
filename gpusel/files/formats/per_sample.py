"""A folder with one file a sample: HTSeq, STAR, salmon, kallisto, RSEM, featureCounts or NanoString."""

import glob
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.names import Texts
from gpusel.files.request import Request, column_named
from gpusel.files.source import Bytes, contents, extension, reading
from gpusel.files.tables import long, parsing
from gpusel.files.tables.layout import Layout, find_layout, with_newlines
from gpusel.files.tables.measures import which_measure
from gpusel.files.tables.table import Values, pick_symbols
from gpusel.files.tables.text import first_cells
from gpusel_kernels.threads import parallel

# Each tool's files end in one of these. Where it writes both, genes come before transcripts.
_TOOLS = {
    "salmon": (".genes.sf", ".sf"),
    "kallisto": ("abundance.tsv",),
    "RSEM": (".genes.results", ".isoforms.results"),
    "STAR": ("readspergene.out.tab", "star_gene_counts.tsv"),
    "NanoString": (".rcc",),
}
_TEXT = (".txt", ".tsv", ".csv", ".tab", ".count", ".counts", ".htseq", ".out", ".featurecounts")
_NOT_A_SAMPLE = re.compile(
    r"(.*[._ -])?(readme|log|summary|manifest|annotations|md5|md5sums?|notes|versions?|(sample)?sheet|samples"
    r"|meta(data)?|coldata|design|tx2gene)(\..*)?",
    re.IGNORECASE,
)
_STAR = ["gene", "unstranded", "forward", "reverse"]
_DEPTH = 3  # Files are looked for in the folder and in sub-folders down to this many levels.


@dataclass(frozen=True)
class _Sample:
    """One file. `measures` holds the columns that may be read: one, or the three strands."""

    genes: Texts
    measures: dict[str, Values]
    text: dict[str, Texts]
    counters: list[str]


def read(path: Path, request: Request) -> Dataset:
    """Read the same measure from each file, and line the genes up by name."""
    files, notes = _files(path, request)
    samples = _sample_names(files)
    first = _read_file(files[0], request)

    def read_file(file: Path) -> _Sample:
        sample = _read_file(file, request)
        # Files nearly always list the same genes, and one copy of the list is enough.
        same = np.array_equal(sample.genes, first.genes)
        return replace(sample, genes=first.genes if same else sample.genes, text={})

    read_files = [first, *parallel(read_file, files[1:], request.threads)]
    headings = [list(sample.measures) for sample in read_files]
    for file, heading in zip(files, headings, strict=True):
        # A heading may differ from file to file if it is the sample's name, but not if it is a measure's.
        if heading != headings[0] and names.headed([*heading, *headings[0]], names.MEASURE).any():
            raise InputError(
                f"{files[0].name} has {names.listing(headings[0])}, but {file.name} has "
                f"{names.listing(heading)}; give files of one kind"
            )
    column = _strand(read_files, samples) if len(headings[0]) > 1 else 0
    values = [list(sample.measures.values())[column] for sample in read_files]
    measure = f"{headings[0][column]!r}" if headings[0] == headings[-1] else "the values"
    notes.insert(0, f"Read {measure} from {len(files):,} files, one a sample, such as {files[0].name}.")
    if first.counters:
        notes.append(f"Rows of totals or controls were left out: {names.listing(first.counters)}.")
    symbols = pick_symbols(first.text, first.genes, request)
    if all(sample.genes is first.genes for sample in read_files):
        return Dataset(np.stack(values), first.genes, samples, symbols, notes=tuple(notes))
    gene, genes = long.factorize(np.concatenate([sample.genes for sample in read_files]))
    sample = np.repeat(np.arange(len(files)), [len(column) for column in values])
    X, gaps = long.spread(sample, gene, np.concatenate(values), samples, genes, request, by_file=True)
    # The first file's genes come first, and the others stand for their own symbols.
    symbols = None if symbols is None else np.r_[symbols, genes[len(symbols) :]]
    return Dataset(X, genes, samples, symbols, notes=(*notes, *gaps))


def _files(path: Path, request: Request) -> tuple[list[Path], list[str]]:
    """The samples' files, and notes on those that were passed over."""
    if path.is_file():
        return [path], []
    if "*" not in str(path):
        path.stat()
    patterns = [f"{glob.escape(str(path))}{'/*' * depth}" for depth in range(1, _DEPTH + 1)]
    found = sorted(
        Path(name) for pattern in (patterns if path.is_dir() else [str(path)]) for name in glob.glob(pattern)
    )
    sheet = request.labels and request.labels.resolve()
    found = [file for file in found if file.is_file() and file.resolve() != sheet]
    if not path.is_dir() and found:
        return found, []
    by_tool: dict[str, list[Path]] = {}
    for tool, endings in _TOOLS.items():
        kinds: dict[str, list[Path]] = {ending: [] for ending in endings}
        for file in found:
            if ending := next(filter(file.name.lower().removesuffix(".gz").endswith, endings), None):
                kinds[ending].append(file)
        if files := max(kinds.values(), key=len):
            by_tool[tool] = files
    if len(by_tool) > 1:
        example = next(iter(by_tool.values()))[0]
        raise InputError(
            f"it has the output of {' and '.join(by_tool)}; give a pattern that matches one tool's files, "
            f"in quotes, with * in place of the sample in {str(example)!r}"
        )
    if by_tool:
        return by_tool.popitem()[1], []
    if matrices := [file.parent for file in found if extension(file) == ".mtx"]:
        shown = names.listing(folder.relative_to(path) for folder in matrices)
        raise InputError(f"its 10x matrices are in sub-folders; give one of {shown}")
    files = [file for file in found if extension(file) in _TEXT and not _NOT_A_SAMPLE.fullmatch(file.name)]
    if not files:
        raise InputError("it has neither a 10x matrix.mtx nor a text file for each sample")
    # The samples lie at the depth that has the most files; anything above or below them is something else.
    depth = Counter(len(file.parts) for file in files).most_common(1)[0][0]
    files = [file for file in files if len(file.parts) == depth]
    skipped = sorted(set(found) - set(files))
    return files, [f"Files that were not read: {names.listing(file.name for file in skipped)}."] * bool(
        skipped
    )


def _sample_names(files: list[Path]) -> Texts:
    """The last part of the paths that tells the files apart, without what the tool added to it."""
    levels = []
    for level in range(1, min(len(file.absolute().parts) for file in files)):
        parts = [file.absolute().parts[-level] for file in files]
        stems = [re.sub(f"(?i){names.FILE_ENDING}$", "", f".{part}").removeprefix(".") for part in parts]
        if all(stems) and len(set(stems)) == len(files):
            return np.array(stems, object)
        levels += [stems] if len(set(stems)) > 1 else []
    # Where no level is enough, as with treated/rep1.txt, the names are joined.
    joined = ["_".join(parts) for parts in zip(*reversed(levels), strict=True)]
    if len(set(joined)) == len(files):
        return np.array(joined, object)
    shown = names.listing(Path(*file.parts[-2:]) for file in files)
    raise InputError(
        f"its files cannot be told apart as samples ({shown}); keep one file a sample, or give a "
        "pattern in quotes, such as 'folder/*/counts.txt'"
    )


def measures_of_one_sample(data: Bytes, layout: Layout) -> list[str]:
    """The headings of the values if the table is one that a tool writes for a single sample."""
    header = layout.header
    if header[0] == "N_unmapped" and len(header) == len(_STAR):
        return _STAR[1:]
    if len(header) == 2 and header[1].isdigit() and b"\n__" in data[-500:]:
        return ["count"]
    if names.headed(header, "numreads|estcounts|expectedcount|strandedfirst").any():
        known = f"{names.MEASURE}|{names.GENE_FACT}|{names.GENE_ID}|name"
        if names.headed(header, known).all():
            return np.array(header)[names.headed(header, names.MEASURE)].tolist()
    return []


def _body(path: Path) -> parsing.Body:
    """The table in a sample's file. HTSeq and STAR write no header, so one is made up."""
    data = with_newlines(contents(path))
    if extension(path) == ".rcc":
        data = data[data.find(b"CodeClass,", 0) : data.find(b"</Code_Summary>", 0)]
    layout = find_layout(data)
    top = layout.header
    if (
        names.is_headed(top[0], f"|{names.ANY_ID}")
        or not names.looks_like(top[-1:], f"{parsing.NUMBER}|NA")[0]
    ):
        return parsing.Body(data, layout.body, len(data), layout.separator, top)
    header = ["gene", *(f"column {i + 2}" for i in range(len(top) - 1))]
    is_star = top[0] == "N_unmapped" and len(top) == len(_STAR)
    return parsing.Body(data, layout.start, len(data), layout.separator, _STAR if is_star else header)


def _read_file(path: Path, request: Request) -> _Sample:
    with reading(path):
        body = _body(path)
        header = body.header
        numeric = names.looks_like(first_cells(body, 4096), parsing.NUMBER).reshape(-1, len(header)).any(0)
        numeric &= ~names.headed(header, f"{names.GENE_FACT}|{names.ANY_ID}") & (np.arange(len(header)) > 0)
        wanted = _measures(np.array(header, object)[numeric].tolist(), header, request)
        values, columns, flaws = parsing.parse(body, names.among(header, wanted), False, threads=1)
        if flaws:
            raise next(iter(flaws.values()))
        text = dict(zip([name for name in header if name not in wanted], columns, strict=True))
        first = "Name" if header[0] == "CodeClass" else header[0]
        genes = text.pop(column_named(request.gene_column or first, text))
        kept = ~names.looks_like(genes, names.COUNTER)
        measures = dict(zip(wanted, values[kept].T, strict=True))
        text = {name: cells[kept] for name, cells in text.items()}
        return _Sample(genes[kept], measures, text, genes[~kept].tolist())


def _measures(numeric: list[str], header: list[str], request: Request) -> list[str]:
    """The column to read, or the three strands of STAR."""
    strands = [name for name in numeric if names.is_headed(name, names.STRANDS)]
    if asked := request.value_column:
        if asked.isdigit() and 1 < int(asked) <= len(header):
            asked = header[int(asked) - 1]
        elif asked in _STAR[1:] and len(strands) == 3:
            asked = strands[_STAR.index(asked) - 1]
        return [column_named(asked, numeric, "column of numbers")]
    if len(strands) == 3:
        return strands
    if not numeric:
        raise InputError("it has no column of values; keep only the samples' files in the folder")
    counts = [name for name in numeric if names.is_headed(name, names.COUNT)]
    if len(counts or numeric) > 1:
        raise InputError(
            *which_measure(counts or numeric).args, ", or give this file alone if it holds every sample"
        )
    return counts or numeric


def _strand(files: list[_Sample], samples: Texts) -> int:
    """Which of STAR's columns fits the libraries: 0 if they are unstranded, 1 if forward and 2 if reverse."""
    totals = np.array([[np.nansum(column) for column in file.measures.values()] for file in files])
    # A stranded library has nearly all its reads on one strand, and an unstranded one half on each.
    stranded = (totals[:, 1:] > 0.8 * totals[:, 1:].sum(1, keepdims=True)) & (
        2 * totals[:, 1:] > totals[:, :1]
    )
    kinds = np.where(stranded.any(1), 1 + stranded.argmax(1), 0)
    if (other := int(np.argmax(kinds != kinds[0]))) > 0:
        raise InputError(
            f"the library of {samples[0]!r} looks {_STAR[1 + kinds[0]]}, and that of {samples[other]!r} "
            f"{_STAR[1 + kinds[other]]}; choose unstranded, forward or reverse with ",
            Option("value_column"),
        )
    return int(kinds[0])
