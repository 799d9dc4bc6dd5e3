"""`worktop bench thesis`: the thesis's comparisons, each beside its published figure."""
