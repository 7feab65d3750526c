"""From a plan to the files of a model folder, in the formats of TVM 0.19."""
