"""The store keeps fairops' own data: one numbered log, and the files that its entries commit."""
