"""On macOS the torch and FAISS wheels each carry OpenMP, and the second to start aborts the process."""

import os
import sys


def let_runtimes_coexist() -> None:
    """The usual remedy: allow the second copy, and keep FAISS to one thread. It has never been run on macOS."""
    if sys.platform == "darwin":
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
        import faiss

        faiss.omp_set_num_threads(1)
