"""Many problems from one data set: classes, folds, and the search for a kernel and C."""
