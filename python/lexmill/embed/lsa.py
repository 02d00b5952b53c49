"""Latent semantic analysis."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self, Unpack

import numpy as np

from .. import _native, _sources
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Floats, Source
from .factorized import FactorizedModel
from .reading import Files
from .search import inverse_norms, nearest, unit
from .splitting import check_kind
from .svd import truncated_svd


class LSA(FactorizedModel):
    """The truncated SVD U·S·Vᵀ of documents by words. Each line, record or list is a document.

    After `fit`, `document_vectors` is U·S, `wv` holds V·S, and `components` is Vᵀ.
    """

    #: "tfidf" is scikit-learn's: count · (1 + ln((1 + n) / (1 + df))), in rows of length 1.
    weighting: Literal["tfidf", "count"] = "tfidf"
    min_count: int = 2

    _choices = FactorizedModel._choices | {"weighting": ("tfidf", "count")}
    _fitted = (*FactorizedModel._fitted, "document_vectors", "idf")

    def fit(self, source: Source | None = None, y: None = None, **files: Unpack[Files]) -> Self:
        """Factorizes a file, a folder, `files=` or an iterable of documents."""
        if (
            isinstance(source, np.ndarray)
            and source.dtype.kind in "iu"
            and 10 * np.count_nonzero(source) < source.size
        ):
            raise ValueError(
                "this looks like a matrix of counts, but its numbers would be read as words; "
                "pass the documents themselves, or for rows of items a Ragged"
            )
        with self._job() as job:
            corpus, (keys, counts) = self._read_frequent(source, files, job)
            matrix, idf = corpus.term_counts(job), None
            if self.weighting == "tfidf":
                ratios = (1 + matrix.shape[0]) / (1 + matrix.column_sizes())
                idf = (1 + np.log(ratios)).astype(np.float32)
                matrix.weigh_and_normalize(idf)
            values, vectors = truncated_svd(
                matrix, self.vector_size, self.iterations, self.seed, job
            )
            self.document_vectors: Floats = matrix.multiply(vectors, job)
        vectors *= values
        self._set_vectors(keys, vectors, counts)
        self.singular_values = values
        self.idf: Floats | None = idf
        vars(self).pop("_derived", None)
        return self

    def fit_transform(
        self, source: Source | None = None, y: None = None, **files: Unpack[Files]
    ) -> Floats:
        """`fit`, then a copy of `document_vectors`."""
        return self.fit(source, **files).document_vectors.copy()

    @property
    def components(self) -> Floats:
        """The right singular vectors, as rows."""
        return self._projection()[0].T

    def transform(self, documents: Iterable[Any]) -> Floats:
        """The vectors of new documents. Unknown words are ignored."""
        with self._job() as job:
            return self._weighted(documents, job).multiply(self._projection()[0], job)

    def nearest_documents(
        self, query: str | Sequence[Any], topn: int = 10
    ) -> list[tuple[int, float]]:
        """The index and cosine of the training documents nearest to a text or list of words."""
        vector = unit(self.transform([query]))
        if not vector.any():
            raise ValueError("the query has no word that the model knows")
        with self._job() as job:
            scales = self._projection()[1]
            rows, cosines = nearest(vector, self.document_vectors, scales, topn, None, job)
        return list(zip(rows[0].tolist(), cosines[0].tolist(), strict=True))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags

    def _projection(self) -> tuple[Floats, Floats]:
        """V, and the inverse lengths of the documents."""
        if "_derived" not in vars(self):
            values = np.where(self.singular_values > 0, self.singular_values, np.float32("inf"))
            projection = np.divide(self.wv.vectors, values, dtype=np.float32)
            self._derived = (projection, inverse_norms(self.document_vectors))
        return self._derived

    def _weighted(self, documents: Iterable[Any], job: Job) -> _native.Sparse:
        corpus = self._read(_sources.sentence_parts(documents), job, self.wv._splitting)
        check_kind(corpus.counts()[0], self.wv._keys)
        corpus.restrict((self.wv._keys, np.zeros(len(self.wv), np.int64)), None, job)
        matrix = corpus.term_counts(job)
        if self.idf is not None:
            matrix.weigh_and_normalize(self.idf)
        return matrix

    def _summary(self) -> str:
        return f"{len(self.document_vectors):,} documents, {len(self.wv):,} words"

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        idf: Entries = {} if self.idf is None else {"idf": self.idf}
        return facts, {**entries, **idf, "document_vectors": self.document_vectors}

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        size = self.wv.vector_size
        self.document_vectors = stored.array("document_vectors", np.float32, None, size)
        self.idf = stored.array("idf", np.float32, len(self.wv)) if "idf" in stored else None
