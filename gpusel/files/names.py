"""What the names of rows and columns say about them."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Headings, as `plain` spells them.
_ID = "(id|names?|no|number)"
SYMBOL = "(gene|hgnc|mgi)?symbols?|(external)?genenames?|featurename"
GENE_ID = (
    f"{SYMBOL}|(genes?|probes?|probeset|features?|transcript|protein|mirna|locus){_ID}?|idref|targetid"
    f"|(entrez|ensembl|ncbi|refseq|unigene|hgnc)(gene|transcript)?{_ID}?|trackingid|(gene)?accessionnumber"
)
SAMPLE_ID = f"(samples?|cells?|barcodes?|patient|subject|specimen|run|library|donor|mouse|animal){_ID}?"
ANY_ID = f"{GENE_ID}|{SAMPLE_ID}|{_ID}|index|indexlevel0|rownames?|unnamed0"
ROW_NUMBER = "|x|no|nr|number|row|order|index|unnamed:?0"
GENE_FACT = (
    "chr|chrom|chromosome(name)?|seqnames?|(gene|tx)?(start|end|stop)(pos|position)?|strand|width|band"
    "|(gene|transcript|exon|eff|effective)?(length|len)(bp|kb)?|gc(content|percent)|(gene)?(description|biotype)"
    "|genetype|basemean|log2foldchange|lfcse|logfc|logcpm|aveexpr|pvalue|padj|adjpval|fdr|gweight"
    "|qvalue|stat|foldchange|log2fc|taxid|gene%gccontent|gene(start|end)bp|transcriptlengthincluding.*"
)
# What Seurat and scanpy add to each cell.
CELL_FACT = (
    "n(count|feature)(rna|sct|adt|hto|atac|spatial)|percent(mt|mito|ribo|rb|hb)|(rna|sct|integrated)snnres\\d+"
    "|(log1p)?(totalcounts.*|ngenes(bycounts)?)|ncounts|pctcounts.+|(s|g2m|doublet)score|(umap|tsne)\\d"
)
CLASS = "class(es)?|labels?|classlabel|y|target"
LABEL = (
    f"{CLASS}|(sample|cell|tumou?r|cancer|sub|pheno|geno)?type|(sample)?group|condition|treatment|tissue"
    "|diagnosis|disease(state|status)?|status|outcome|response|(seurat)?clusters?|leiden|louvain"
)
COVARIATE = (
    "batch|rep|replicate|lane|plate|sex|gender|age|fold|split|train|time(point)?|day|dose|rin|stage|grade"
)
SUMMARY = "(grand)?totals?|sum|mean|average"

# Names themselves.
GENE = (
    r"ENS[A-Z]*[GT]\d{6,}.*|.+_at|ILMN_\d+|A_\d+_P\d+|[NX][MR]_\d+.*|FBgn\d+|WBGene\d+|AT\dG\d{5}|cg\d{8}"
    r"|(gene|probe)[ _.-]?\d+|A1BG|A2M|ACTB|GAPDH|TP53|B2M|EGFR|BRCA1|MYC|MALAT1|RP[LS]\d+|ZNF\d+|SLC\d+A\d+"
)
SAMPLE = (
    r"GSM\d+.*|[SED]RR\d+.*|TCGA[-.].+|GTEX[-.].+|[ACGT]{14,}.*|(sample|patient|cell)[ _.-]?\d+|.+\.(bam|cel)"
)
COUNTER = (  # The totals of HTSeq and STAR.
    "X?__[a-z_]+|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
    "|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def texts(names: Any) -> Any:
    """Names of any type as an Arrow string array."""
    if isinstance(names, pa.Array):
        return names
    try:
        return pa.array(names, pa.string())
    except (pa.ArrowException, TypeError):
        return pa.array([str(name) for name in names], pa.string())


def flags(mask: Any) -> NDArray[np.bool_]:
    """An Arrow mask as a NumPy one."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False, writable=True)


def looks_like(names: Any, pattern: str) -> NDArray[np.bool_]:
    """Which names match the pattern whole, in any letter case."""
    return flags(pc.match_substring_regex(texts(names), f"^(?:{pattern})$", ignore_case=True))


def plain(names: Any) -> Any:
    """Headings in lower case, without spaces or punctuation."""
    lower = pc.utf8_lower(texts(names))
    for mark in " _.-#()":
        lower = pc.replace_substring(lower, mark, "")
    return lower


def headed(names: Any, pattern: str) -> NDArray[np.bool_]:
    """Which headings match the pattern, however they are spelt."""
    return looks_like(plain(names), pattern)


def is_headed(name: str, pattern: str) -> bool:
    """`headed` for one heading."""
    return bool(headed([name], pattern)[0])


def among(names: Any, others: Any) -> NDArray[np.bool_]:
    """Which names are among the others."""
    return flags(pc.is_in(texts(names), texts(others)))


def counts_rows(cells: Any) -> bool:
    """Whether the cells are the row numbers that pandas and R write."""
    return any(all(cell == str(i) for i, cell in enumerate(cells, first)) for first in (0, 1))


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column with that name or, failing that, the only one spelt like it."""
    columns = list(columns)
    if name in columns:
        return name
    alike = np.flatnonzero(among(plain(columns), plain([name])))
    return columns[alike[0]] if len(alike) == 1 else None


def loose(names: Any) -> Any:
    """Sample names without what tools do to them: folders, extensions, case, and R's X prefix and dots."""
    names = pc.utf8_lower(texts(names))
    for pattern, replacement in [
        (r"^(?:.*[/\\])?(.+?)[._]?(?:aligned.*|sorted)?\.(?:bam|sam|cram|cel|cel\.gz)$", r"\1"),
        (r"^x(\d)", r"\1"),
        (r"[ ._-]", "_"),
    ]:
        names = pc.replace_substring_regex(names, pattern, replacement)
    return names


def listing(names: Iterable[Any], limit: int = 5) -> str:
    """The first few names, quoted so that they cannot act on a terminal."""
    first = [repr(str(name)[:60]) for name in islice(names, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")
