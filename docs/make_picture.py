"""Draw the README's picture: python docs/make_picture.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import svmqp as sq

X, y = sq.datasets.moons(70, noise=0.2)
solution = sq.solve(sq.soft_margin(X, y, C=3, kernel=sq.kernels.RBF(gamma=1)))
sq.plot.primal_dual(solution)
plt.savefig(Path(__file__).with_name("picture.png"), dpi=150, bbox_inches="tight", pad_inches=0.15)
