"""What the classifier's source and its loss know of each document."""

ctypedef struct DocumentState:
    # The caller sets these two at the start, and the loss then renews the first.
    float visit_probability  # in an epoch; a document that is fitted well is mostly skipped
    float weight  # of its steps, at most 1
    # The source sets these three.
    float n_rows  # how many of its features have a row
    float size  # the number of its features, which divides the sum of their rows in the model
    float squared_norm  # of its counts, weighted by the rows' rates; 0 before its first visit
    # The loss sets this.
    float loss  # at its latest visit
