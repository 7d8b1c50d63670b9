"""What is computed from a kernel: its Gram matrix, its expansions, and the check that it is one."""
