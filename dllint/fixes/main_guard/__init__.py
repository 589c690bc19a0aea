"""The main guard. What stays outside it runs again in every spawned process, and the rest in none."""
