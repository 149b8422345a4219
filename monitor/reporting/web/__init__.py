"""The local web page and the HTML report."""
