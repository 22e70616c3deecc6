"""What is wrong with a node. Every command's findings are made here, from the data alone."""
