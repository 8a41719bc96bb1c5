"""Who an agent's neighbours are, and what it believes about them."""
