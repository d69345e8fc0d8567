"""The default method. docs/lsi.md explains it.

`training.py` runs the stages in order. A `*_stage` module decides whether its stage pays, and a `*_training` module
fits what the module of the same name applies.
"""
