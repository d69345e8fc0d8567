"""The files of statistics packages and spreadsheets. The driver reads and writes each whole, with `[files]`."""
