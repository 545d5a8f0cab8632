"""Sample sheets, their match to the samples, and the choice of the label column."""
