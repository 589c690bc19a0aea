"""A program of fixtures/oracle for each of the five core checks. Its workers are new interpreters."""

CORE = (
    "LDR101_lambda_collate",
    "LDR103_hdf5_in_helper",
    "LDR201_no_index",
    "LDR301_normalize_in_training_only",
    "LDR401_input_left_on_cpu",
)
