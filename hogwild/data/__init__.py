"""What users bring: matrices, targets and files, validated and in the form that kernels read."""
