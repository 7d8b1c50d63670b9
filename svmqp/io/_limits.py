"""What a file may ask for. Each limit is checked before anything of that size is allocated."""

LARGEST_INDEX = 2**31 - 1  # a C int, as in LIBSVM
LONGEST_LINE = 1 << 26  # characters
MOST_CLASSES = 100_000
MOST_SUPPORT_VECTORS = 1_000_000_000
HIGHEST_DEGREE = 1_000
MOST_LIBLINEAR_WEIGHTS = 100_000_000  # on export: that format spells out every zero
