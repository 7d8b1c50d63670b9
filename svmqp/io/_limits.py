"""What a file may ask for. Each limit is checked before anything of that size is allocated."""

LARGEST_INDEX = 2**31 - 1  # a C int, as in LIBSVM
LARGEST_FILE = 1 << 34  # bytes, after any unpacking
MOST_EXPANSION, ANY_EXPANSION = 200, 1 << 28  # a file may unpack to that many times its size, or to that size
LONGEST_LINE = 1 << 26  # bytes
MOST_CELLS = 1_000_000_000
MOST_SHEET_CELLS = 50_000_000  # counting the empty ones before the last of a row
MOST_CLASSES = 100_000
MOST_SUPPORT_VECTORS = 1_000_000_000
HIGHEST_DEGREE = 1_000
MOST_LIBLINEAR_WEIGHTS = 100_000_000  # on export: that format spells out every zero
