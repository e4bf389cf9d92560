"""Files: svmlight text, memory-mapped stores and models."""
