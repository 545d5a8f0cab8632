"""What the names of rows and columns say about them, and the matching of names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpusel.types import Mask

Texts: TypeAlias = NDArray[np.object_]
AnyTexts: TypeAlias = "Sequence[object] | NDArray[np.generic] | pa.Array"

# These patterns match headings after `plain` has removed their case and punctuation.
_ID = "(id|names?|no|number)"
SYMBOL = "(gene|prgene|hgnc|hugo|mgi)?symbols?|(external)?genenames?|featurename"
GENE_ID = (
    f"{SYMBOL}|(genes?|probes?|probeset|features?|transcript|protein|mirna|locus)({_ID}|ids)?|idref|targetid"
    f"|(entrez|ensembl|ncbi|refseq|unigene|hgnc)(gene|transcript)?{_ID}?|trackingid|(gene)?accessionnumber"
    "|ensgene"
)
THE_SAMPLE = f"(samples?|cells?|barcodes?){_ID}?"
SAMPLE_ID = f"{THE_SAMPLE}|(patient|subject|specimen|run|library|donor|mouse|animal){_ID}?"
ANY_ID = f"{GENE_ID}|{SAMPLE_ID}|{_ID}|index|indexlevel0|rownames?|unnamed0"
ROW_NUMBER = "|x|no|nr|number|row|order|index|unnamed:?0"
GENE_FACT = (
    "chr|chrom|chromosome(name)?|seqnames?|(gene|tx)?(start|end|stop)(pos|position)?|strand|width|band"
    "|(gene|transcript|exon|eff|effective)?(length|len)(bp|kb)?|gc(content|percent)|(gene)?(description|biotype)"
    "|genetype|basemean|log2foldchange|lfcse|logfc|logcpm|aveexpr|pvalue|padj|adjpval|fdr|gweight"
    "|qvalue|stat|foldchange|log2fc|taxid|gene%gccontent|gene(start|end)bp|transcriptlengthincluding.*"
    r"|detectionpval(ue)?\d*|codeclass"
)
# Seurat and scanpy add these to each cell.
CELL_FACT = (
    "n(count|feature)(rna|sct|adt|hto|atac|spatial)|percent(mt|mito|ribo|rb|hb)|(rna|sct|integrated)snnres\\d+"
    "|(log1p)?(totalcounts.*|ngenes(bycounts)?)|ncounts|pctcounts.+|(s|g2m|doublet)score|(umap|tsne)\\d"
)
CLASS = "class(es)?|labels?|classlabel|y|target"
# These name what a sample is, which may or may not be what the study compares.
KIND = "(sample|cell|tumou?r|cancer|sub|geno)?type|tissue"
LABEL = (
    f"{CLASS}|{KIND}|(sample)?group|condition|treatment|phenotype"
    "|diagnosis|disease(state|status)?|status|outcome|response|(seurat)?clusters?|leiden|louvain"
)
COVARIATE = (
    "batch|rep|replicate|lane|plate|sex|gender|age|fold|split|train|time(point)?|day|dose|rin|stage|grade"
)
SUMMARY = "(grand)?totals?|sum|mean|average"
COUNT = "(raw|read|umi|est|expected|estimated)?counts?|numreads|reads"
STRANDS = "unstranded|forward|reverse|stranded(first|second)"
MEASURE = (
    f"{COUNT}|{STRANDS}|(log2?|norm|normali[sz]ed|scaled)?(counts?|tpm|[fr]pkm|cpm)|values?|expr|expression"
    "|abundance|isopct|(lfq)?intensity|ibaq|(tpm|fpkm|fpkmuq)unstranded"
)

# These patterns match names as they are written.
GENE_ACCESSION = (
    r"ENS[A-Z]*[GT]\d{6,}.*|.+_at|ILMN_\d+|A_\d+_P\d+|[NX][MR]_\d+.*|FBgn\d+|WBGene\d+|AT\dG\d{5}|cg\d{8}"
)
GENE = (
    rf"{GENE_ACCESSION}|(gene|probe)[ _.-]?\d+|A1BG|A2M|ACTB|GAPDH|TP53|B2M|EGFR|BRCA1|MYC|MALAT1|RP[LS]\d+"
    r"|ZNF\d+|SLC\d+A\d+"
)
SAMPLE_ACCESSION = r"GSM\d+.*|[SED]RR\d+.*|TCGA[-.].+|GTEX[-.].+|[ACGT]{14,}.*|.+\.(bam|cel)"
SAMPLE = rf"{SAMPLE_ACCESSION}|(sample|patient|cell)[ _.-]?\d+"
COUNTER = (  # HTSeq and STAR write these totals among the genes, and NanoString these control probes.
    "X?__[a-z_]+|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(POS_[A-F]|NEG_[A-H])(\([\d.]+\))?"
)
# Spelt just so, these covariates are also the names of genes.
ALSO_GENES = ("rin", "Rep", "AGE")
# Pipelines add these words to a sample's name when they name its file.
FILE_ENDING = (
    r"(?:[._-]?(?:ReadsPerGene|Aligned\.(?:sorted\w*\.)?out)|[._-](?:out|tab|txt|tsv|csv|gz|sf|rcc|bam|sam|cram"
    r"|cel|sorted|genes?|isoforms|results|htseq|(?:raw|read|feature)?counts?|quant|abundance|salmon|kallisto"
    r"|rsem|star))+"
)


def texts(names: AnyTexts) -> pa.Array:
    """Names of any type as an Arrow string array."""
    if isinstance(names, pa.Array):
        return names
    try:
        return pa.array(names, pa.string())
    except (pa.ArrowException, TypeError):
        return pa.array([str(name) for name in names], pa.string())


def flags(mask: pa.Array) -> Mask:
    """An Arrow mask as a NumPy one."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False, writable=True)


def looks_like(names: AnyTexts, pattern: str, ignore_case: bool = True) -> Mask:
    """Which names match the whole pattern."""
    return flags(pc.match_substring_regex(texts(names), f"^(?:{pattern})$", ignore_case=ignore_case))


def plain(names: AnyTexts) -> pa.Array:
    """Headings in lower case, without spaces or punctuation."""
    lower = pc.utf8_lower(texts(names))
    characters = (lower.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    for mark in " _.-#()":
        if mark.encode() in characters:
            lower = pc.replace_substring(lower, mark, "")
    return lower


def headed(names: AnyTexts, pattern: str) -> Mask:
    """Which headings match the pattern, however they are spelt."""
    return looks_like(plain(names), pattern)


def is_headed(name: str, pattern: str) -> bool:
    """`headed` for one heading."""
    return bool(headed([name], pattern)[0])


def among(names: AnyTexts, others: AnyTexts) -> Mask:
    """Which names are among the others."""
    return flags(pc.is_in(texts(names), texts(others)))


def counts_rows(cells: Iterable[object]) -> bool:
    """Whether the cells are the row numbers that pandas and R write."""
    return any(all(cell == str(i) for i, cell in enumerate(cells, first)) for first in (0, 1))


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column with that name or, failing that, the only one spelt like it."""
    columns = list(columns)
    if name in columns:
        return name
    alike = np.flatnonzero(among(plain(columns), plain([name])))
    return columns[alike[0]] if len(alike) == 1 else None


def told_apart(headings: Sequence[str]) -> list[str]:
    """The headings, with repeated ones numbered: 'treatment (1)' and 'treatment (2)'."""
    times, seen = Counter(headings), Counter[str]()
    numbered = []
    for name in headings:
        seen[name] += 1
        numbered.append(f"{name} ({seen[name]})" if times[name] > 1 else name)
    return numbered


def loose(names: AnyTexts) -> pa.Array:
    """Sample names without what tools change in them: folder, file ending, case, and R's X and dots."""
    names = pc.utf8_lower(texts(names))
    for pattern, replacement in [
        (rf"(?i)^(?:.*[/\\])?(.+?)(?:[._]?aligned.*\.bam|{FILE_ENDING})$", r"\1"),
        (r"^x(\d)", r"\1"),
        (r"^0+(\d+)$", r"\1"),  # A spreadsheet drops leading zeros.
        (r"[ ._-]", "_"),
    ]:
        names = pc.replace_substring_regex(names, pattern, replacement)
    return names


def listing(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, quoted so that they cannot act on a terminal."""
    first = [repr(str(name)[:60]) for name in islice(names, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")
