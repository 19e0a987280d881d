"""Code duel: a setter and a solver meet on a programming problem."""
