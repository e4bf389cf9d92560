"""Reading and writing svmlight (LIBSVM) text."""
