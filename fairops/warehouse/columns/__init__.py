"""What a column means, decided once for every engine and for export."""
