"""Apache TVM 0.19, which makes the fixtures and the models that compare runtimes."""
