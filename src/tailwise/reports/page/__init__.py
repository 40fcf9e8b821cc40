"""The HTML report: its results, their statistics, the figures, the conclusions and the page."""
