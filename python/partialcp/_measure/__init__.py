"""How large prediction sets are, and how often they cover."""
