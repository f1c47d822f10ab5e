"""The search for a less discriminatory alternative, as functions of counts."""
