"""Offline HTML pages. They hold no patient's row, hold back what few patients make up, and run no script."""
