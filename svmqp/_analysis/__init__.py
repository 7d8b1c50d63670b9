"""What is built on solving: certifying and comparing answers, paths, derivations and many classes."""
