"""The files of a model folder. Nothing here needs TVM."""
