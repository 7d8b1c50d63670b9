"""Time, memory and accuracy of svmqp and its peers. Run `python -m benchmarks.speed --help`."""
