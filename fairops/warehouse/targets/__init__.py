"""The tables that fairops delivers to, with a module for each kind of warehouse."""
