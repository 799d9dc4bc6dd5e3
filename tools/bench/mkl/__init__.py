"""The comparisons of Özkan et al., and what their methods cost."""
