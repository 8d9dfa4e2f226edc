"""The worker's side of the grader. Only the worker process imports these modules."""
