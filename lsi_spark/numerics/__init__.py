"""What several methods share: arrays in, arrays out."""

from lsi_spark.numerics.openmp import let_runtimes_coexist

let_runtimes_coexist()  # before any module here starts FAISS or torch
