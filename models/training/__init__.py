"""From labelled recordings to a model, through the pipeline that will serve it."""
