"""An audit's tables, as functions of counts."""
