"""Init: a first configuration for an existing table. What it cannot tell, it asks for."""
