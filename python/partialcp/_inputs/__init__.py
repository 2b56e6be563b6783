"""What users pass, as what the core reads: containers, classes, sets of labels and batches."""
